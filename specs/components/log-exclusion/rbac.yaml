apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stork-lite-log-exclusion
  labels: {app.kubernetes.io/name: stork-lite}
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stork-lite-log-exclusion
  labels: {app.kubernetes.io/name: stork-lite}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stork-lite-log-exclusion}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
