apiVersion: v1
kind: Service
metadata: {name: intently-redis}
spec:
  selector: {app: intently-redis}
  ports: [{name: redis, port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: intently-redis}
spec:
  serviceName: intently-redis
  selector: {matchLabels: {app: intently-redis}}
  template:
    metadata: {labels: {app: intently-redis}}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.2.11-alpine
          command: [redis-server, --appendonly, "yes", --appendfsync, always, --save, ""]
          # At maxmemory, writes are refused. The limit leaves room for rewriting the file.
          args: [--maxmemory, 2gb, --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: intently, key: REDIS_PASSWORD}}
          ports: [{name: redis, containerPort: 6379}]
          resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {memory: 4Gi}}
          readinessProbe:
            exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: intently-redis}
spec:
  podSelector: {matchLabels: {app: intently-redis}}
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [intently-api, intently-worker]}]
      ports: [{port: 6379}]
