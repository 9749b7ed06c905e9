# For the example in bindings.yaml. Name your own provider resources here.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stork-lite-tenant-objects
  labels: {app.kubernetes.io/name: stork-lite}
rules:
  # The daemon only ever makes dry runs, but those need the real verbs.
  - apiGroups: [redis.example.com]
    resources: [redises]
    verbs: [get, create, update]
  - apiGroups: [catalog.kubecarrier.io]
    resources: [derivedcustomresources]
    resourceNames: [caches]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stork-lite-tenant-objects
  labels: {app.kubernetes.io/name: stork-lite}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stork-lite-tenant-objects}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
