apiVersion: v1
kind: ConfigMap
metadata:
  name: stork-scheduler
  namespace: stork-system
  labels: {app.kubernetes.io/component: scheduler}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceNamespace: stork-system
      resourceName: stork-scheduler
      # A standby then takes over within 17 s, before the daemon gives the scheduler up and stops routing.
      leaseDuration: 12s
      retryPeriod: 1s
    # The default of 50 requests a second would be the limit in a burst of pods.
    clientConnection:
      qps: 500
      burst: 1000
    # The scheduler samples nodes before it calls an extender, and a sample can miss the replicas.
    percentageOfNodesToScore: 100
    profiles:
      - schedulerName: stork
        pluginConfig:
          - name: DefaultPreemption
            args:
              minCandidateNodesPercentage: 100
    extenders:
      - urlPrefix: http://127.0.0.1:8099
        filterVerb: filter
        prioritizeVerb: prioritize
        preemptVerb: preempt
        weight: 5
        nodeCacheCapable: true
        ignorable: false
        httpTimeout: 5s
