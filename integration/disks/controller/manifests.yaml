apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: local.disks.example.com}
spec: {attachRequired: false, storageCapacity: true}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: shared.disks.example.com}
spec: {attachRequired: true}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local.disks.example.com}
provisioner: local.disks.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: shared.disks.example.com}
provisioner: shared.disks.example.com
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: disks, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: disks}
  template:
    metadata:
      labels: {app: disks}
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: disks.example.com/without, operator: DoesNotExist}]
      containers:
        - name: plugin
          image: disks:test
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext: {privileged: true, runAsUser: 0}
          volumeMounts:
            - {name: host, mountPath: /host, mountPropagation: Bidirectional}
      volumes:
        - {name: host, hostPath: {path: /}}
