apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stork-lite-scheduler-lease
  namespace: kube-system
  labels: {app.kubernetes.io/name: stork-lite}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [stork-scheduler]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stork-lite-scheduler-lease
  namespace: kube-system
  labels: {app.kubernetes.io/name: stork-lite}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stork-lite-scheduler-lease}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
