# For trials and tests: adds the fake driver, whose world is the ConfigMap stork-lite-fake.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - world.yaml
patches:
  - target: {kind: Deployment, name: stork-lite}
    patch: |
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: "--driver=csi,longhorn,fake"}
      - {op: add, path: /spec/template/spec/initContainers/0/args/-, value: --fake-config=/etc/stork-lite/fake/world.yaml}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: stork-lite, namespace: stork-system}
      spec:
        template:
          spec:
            initContainers:
              - name: stork-lite
                volumeMounts:
                  - {name: fake-world, mountPath: /etc/stork-lite/fake, readOnly: true}
            volumes:
              - name: fake-world
                configMap: {name: stork-lite-fake}
