# Has the Prometheus Operator scrape stork-lite.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - monitor.yaml
