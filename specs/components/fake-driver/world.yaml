apiVersion: v1
kind: ConfigMap
metadata:
  name: stork-lite-fake
  namespace: stork-system
  labels: {app.kubernetes.io/name: stork-lite}
data:
  world.yaml: |
    nodes: {}
