# Used only for a request that does not carry the object being deleted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stork-lite-deletion-guard
  labels: {app.kubernetes.io/name: stork-lite}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
  - apiGroups: [extensions.gardener.cloud]
    resources:
      - backupbuckets
      - backupentries
      - containerruntimes
      - controlplanes
      - dnsrecords
      - extensions
      - infrastructures
      - networks
      - operatingsystemconfigs
      - selfhostedshootexposures
      - workers
    verbs: [get, list]
  - apiGroups: [druid.gardener.cloud]
    resources: [etcds]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stork-lite-deletion-guard
  labels: {app.kubernetes.io/name: stork-lite}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stork-lite-deletion-guard}
subjects:
  - {kind: ServiceAccount, name: stork-lite, namespace: stork-system}
