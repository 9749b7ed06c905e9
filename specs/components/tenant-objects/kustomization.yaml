# Validates and defaults KubeCarrier's tenant objects. It comes with an example binding: put in your own.
# Every webhook, pod routing too, then demands a client certificate from the API server. Set that up first, and put
# its CA in the ConfigMap stork-lite-client-ca as ca.crt: see "Who may call it" in docs/handlers.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - target: {kind: Deployment, name: stork-lite}
    patch: |
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --handlers=tenant-objects}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --tenant-bindings=/etc/stork-lite/tenant/bindings.yaml}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --client-ca-file=/etc/stork-lite/client-ca/ca.crt}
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
                  - {name: tenant-bindings, mountPath: /etc/stork-lite/tenant, readOnly: true}
                  - {name: client-ca, mountPath: /etc/stork-lite/client-ca, readOnly: true}
            volumes:
              - name: tenant-bindings
                configMap: {name: stork-lite-tenant-bindings}
              - name: client-ca
                configMap: {name: stork-lite-client-ca}
# The file is read at start-up. A generated name changes with it, which restarts the pods.
configMapGenerator:
  - name: stork-lite-tenant-bindings
    namespace: stork-system
    files: [bindings.yaml]
    options:
      labels: {app.kubernetes.io/name: stork-lite}
