# Empty on purpose. The daemon fills them, so a re-apply wipes nothing and an uninstall removes them.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: stork-lite
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: stork-lite
