apiVersion: v1
kind: Service
metadata:
  name: stork-service
  namespace: stork-system
spec:
  selector: {app.kubernetes.io/name: stork-lite}
  # Numbers, since older releases of Kubernetes do not look up the names of a sidecar's ports.
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
    - {name: metrics, port: 8080, targetPort: 8080}
