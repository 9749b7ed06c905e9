# A small cluster on paper, to try the commands on. It is not meant to be applied.
#
#   go run ./cmd/stork-lite explain backup -f specs/examples/cluster.yaml
#   go run ./cmd/stork-lite explain search -f specs/examples/cluster.yaml
#   go run ./cmd/stork-lite status -f specs/examples/cluster.yaml

# To be placed. It must join postgres, because their volume attaches to one node only.
apiVersion: v1
kind: Pod
metadata: {name: backup}
spec:
  containers: [{name: main, image: registry.k8s.io/pause:3.10}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: orders}}]
---
# To be placed. It is best off on a replica, and next best near one.
apiVersion: v1
kind: Pod
metadata: {name: search}
spec:
  containers: [{name: main, image: registry.k8s.io/pause:3.10}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: index}}]
---
# Placed by stork-lite, on a replica.
apiVersion: v1
kind: Pod
metadata: {name: postgres}
spec:
  schedulerName: stork
  nodeName: node-1
  containers: [{name: main, image: registry.k8s.io/pause:3.10}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: orders}}]
---
# Placed by the default scheduler, a zone away from its data.
apiVersion: v1
kind: Pod
metadata: {name: queue}
spec:
  nodeName: node-4
  containers: [{name: main, image: registry.k8s.io/pause:3.10}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: messages}}]
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: pv-orders
  annotations: {stork-lite.io/replicas: "node-1,node-4"}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 100Gi}
  claimRef: {namespace: default, name: orders}
  csi: {driver: disk.example.com, volumeHandle: orders}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: orders}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
  volumeName: pv-orders
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: pv-index
  annotations: {stork-lite.io/replicas: "node-2"}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 100Gi}
  claimRef: {namespace: default, name: index}
  csi: {driver: disk.example.com, volumeHandle: index}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: index}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
  volumeName: pv-index
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: pv-messages
  annotations: {stork-lite.io/replicas: "node-1,node-3"}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 100Gi}
  claimRef: {namespace: default, name: messages}
  csi: {driver: disk.example.com, volumeHandle: messages}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: messages}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 100Gi}}
  volumeName: pv-messages
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-1
      labels: {topology.kubernetes.io/region: eu, topology.kubernetes.io/zone: eu-a, topology.kubernetes.io/rack: r1}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-2
      labels: {topology.kubernetes.io/region: eu, topology.kubernetes.io/zone: eu-a, topology.kubernetes.io/rack: r1}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-3
      labels: {topology.kubernetes.io/region: eu, topology.kubernetes.io/zone: eu-a, topology.kubernetes.io/rack: r2}
  - apiVersion: v1
    kind: Node
    metadata:
      name: node-4
      labels: {topology.kubernetes.io/region: eu, topology.kubernetes.io/zone: eu-b, topology.kubernetes.io/rack: r3}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-1
      labels: {topology.kubernetes.io/region: eu, topology.kubernetes.io/zone: eu-a, topology.kubernetes.io/rack: r2}
  - apiVersion: v1
    kind: Node
    metadata:
      name: gpu-2
      labels: {topology.kubernetes.io/region: eu, topology.kubernetes.io/zone: eu-b, topology.kubernetes.io/rack: r3}
---
# The storage driver is registered on every node but gpu-1 and gpu-2.
apiVersion: v1
kind: List
items:
  - apiVersion: storage.k8s.io/v1
    kind: CSINode
    metadata: {name: node-1}
    spec: {drivers: [{name: disk.example.com, nodeID: node-1}]}
  - apiVersion: storage.k8s.io/v1
    kind: CSINode
    metadata: {name: node-2}
    spec: {drivers: [{name: disk.example.com, nodeID: node-2}]}
  - apiVersion: storage.k8s.io/v1
    kind: CSINode
    metadata: {name: node-3}
    spec: {drivers: [{name: disk.example.com, nodeID: node-3}]}
  - apiVersion: storage.k8s.io/v1
    kind: CSINode
    metadata: {name: node-4}
    spec: {drivers: [{name: disk.example.com, nodeID: node-4}]}
  - apiVersion: storage.k8s.io/v1
    kind: CSINode
    metadata: {name: gpu-1}
    spec: {drivers: []}
  - apiVersion: storage.k8s.io/v1
    kind: CSINode
    metadata: {name: gpu-2}
    spec: {drivers: []}
