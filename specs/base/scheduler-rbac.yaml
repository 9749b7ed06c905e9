# The cluster's own scheduler roles, which Kubernetes keeps up to date at each upgrade.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stork-lite-kube-scheduler
  labels: {app.kubernetes.io/component: scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stork-lite-volume-scheduler
  labels: {app.kubernetes.io/component: scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
---
# system:kube-scheduler may create any Lease, but renew only the default scheduler's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stork-lite-kube-scheduler
  namespace: stork-system
  labels: {app.kubernetes.io/component: scheduler}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [stork-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stork-lite-kube-scheduler
  namespace: stork-system
  labels: {app.kubernetes.io/component: scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stork-lite-kube-scheduler}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
