# Alert rules for the Prometheus Operator. They need the metrics to be scraped: see service-monitor.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rules.yaml
