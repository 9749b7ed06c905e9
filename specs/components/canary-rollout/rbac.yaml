apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stork-lite-canary-rollout
  labels: {app.kubernetes.io/name: stork-lite}
rules:
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, patch]
  # To replace a crashed canary once its template has been corrected.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stork-lite-canary-rollout
  labels: {app.kubernetes.io/name: stork-lite}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stork-lite-canary-rollout}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stork-lite-canary-rollout
  namespace: stork-system
  labels: {app.kubernetes.io/name: stork-lite}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [stork-lite]
    verbs: [get, create, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stork-lite-canary-rollout
  namespace: stork-system
  labels: {app.kubernetes.io/name: stork-lite}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stork-lite-canary-rollout}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
