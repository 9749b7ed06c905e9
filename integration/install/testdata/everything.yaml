# The chart's values that stand for every component.
handlers: [deletion-guard, log-exclusion, canary-rollout, machinepools, tenant-objects]
tenantBindings:
  - tenant: {group: tenant.example.com, version: v1, kind: Cache, resource: caches}
    provider: {group: redis.example.com, version: v1, kind: Redis, resource: redises}
    derivedCustomResource: {namespace: provider, name: caches}
# No daemon is started with this.
clientCA: |
  -----BEGIN CERTIFICATE-----
  -----END CERTIFICATE-----
serviceMonitor: {enabled: true}
alerts: {enabled: true}
dashboard: {enabled: true}
networkPolicy: {enabled: true}
certManager: {enabled: true}
mover: {enabled: true}
