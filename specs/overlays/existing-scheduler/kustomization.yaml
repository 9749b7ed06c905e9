# stork-lite without a scheduler of its own, for those who have one to point at it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - ../../components/existing-scheduler
