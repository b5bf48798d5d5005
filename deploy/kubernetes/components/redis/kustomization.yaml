# One durable Redis, with the Secret's REDIS_PASSWORD. Leave this out to bring your own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [redis.yaml]
patches:
  - target: {kind: Deployment, name: intently-(api|worker)}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            containers:
              - name: intently
                env:
                  - name: REDIS_PASSWORD
                    valueFrom: {secretKeyRef: {name: intently, key: REDIS_PASSWORD}}
                  - name: INTENTLY_REDIS
                    value: redis://:$(REDIS_PASSWORD)@intently-redis:6379
                    valueFrom: null
