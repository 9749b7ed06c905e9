# A component for one vendor's endpoint: copy it, and replace acme. Those of several vendors add up.
# It needs: kubectl -n stork-system create secret generic acme --from-file=token --from-file=ca.crt
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: stork-lite}
    patch: |
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--driver=csi,longhorn,http"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--http-endpoint=https://placement.acme.svc"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --http-token-file=/etc/stork-lite/acme/token}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --http-ca-file=/etc/stork-lite/acme/ca.crt}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: stork-lite, namespace: stork-system}
      spec:
        template:
          spec:
            initContainers:
              - name: stork-lite
                volumeMounts:
                  - {name: acme, mountPath: /etc/stork-lite/acme, readOnly: true}
            volumes:
              - name: acme
                secret: {secretName: acme}
