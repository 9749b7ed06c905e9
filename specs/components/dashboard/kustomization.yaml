# A Grafana dashboard, with the label that Grafana's dashboard sidecar looks for.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: stork-lite-dashboard
    namespace: stork-system
    files: [stork-lite.json]
    options:
      disableNameSuffixHash: true
      labels: {app.kubernetes.io/name: stork-lite, grafana_dashboard: "1"}
