# Adds the mayastor driver. The address is that of the Helm release openebs in the namespace openebs;
# for another, add --mayastor-endpoint again with a patch.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: stork-lite}
    patch: |
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--driver=csi,longhorn,mayastor"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--mayastor-endpoint=http://openebs-api-rest.openebs.svc:8081"}
