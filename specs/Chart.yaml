# This folder is also the Helm chart. Its templates read base and components, so each object is written once.
apiVersion: v2
name: stork-lite
description: Puts Kubernetes pods where their storage is
type: application
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.29.0-0"
keywords: [scheduler, storage, csi]
