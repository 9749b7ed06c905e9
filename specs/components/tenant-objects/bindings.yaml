bindings:
  - tenant: {group: tenant.example.com, version: v1, kind: Cache, resource: caches}
    provider: {group: redis.example.com, version: v1, kind: Redis, resource: redises}
    derivedCustomResource: {namespace: provider, name: caches}
