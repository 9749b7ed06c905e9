apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../specs/base
components:
  - ../../specs/components/fake-driver
