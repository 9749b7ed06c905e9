# Takes the webhooks' certificate from cert-manager, whose injector then writes caBundle.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificates.yaml
patches:
  - target: {group: admissionregistration.k8s.io, name: stork-lite}
    patch: |
      - {op: add, path: /metadata/annotations, value: {cert-manager.io/inject-ca-from: stork-system/stork-lite-serving}}
  - target: {kind: Deployment, name: stork-lite}
    patch: |
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --tls-cert-path=/etc/stork-lite/tls/tls.crt}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --tls-private-key-path=/etc/stork-lite/tls/tls.key}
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
                  - {name: tls, mountPath: /etc/stork-lite/tls, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: stork-lite-serving}
