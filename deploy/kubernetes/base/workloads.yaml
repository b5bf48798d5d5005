# One list, so that the first workload's pod and container settings serve them all.
apiVersion: v1
kind: List
items:
  # Stopped until someone needs a shell: for the first model, imports and restores.
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: intently-toolbox}
    spec:
      replicas: 0
      selector: {matchLabels: {app: intently-toolbox}}
      template:
        metadata: {labels: {app: intently-toolbox}}
        spec:
          <<: &pod
            # A Service named intently or intently-redis would set variables that read as settings.
            enableServiceLinks: false
            automountServiceAccountToken: false
            terminationGracePeriodSeconds: 30
            securityContext:
              runAsNonRoot: true
              runAsUser: 1000
              runAsGroup: 1000
              fsGroup: 1000
              fsGroupChangePolicy: OnRootMismatch
              seccompProfile: {type: RuntimeDefault}
            volumes:
              - &home {name: home, persistentVolumeClaim: {claimName: intently-home}}
              - &tmp {name: tmp, emptyDir: {}}
          volumes: &all-volumes
            - *home
            - *tmp
            - {name: backups, persistentVolumeClaim: {claimName: intently-backups}}
          containers:
            - <<: &container
                name: intently
                image: intently-train
                envFrom: [&settings {configMapRef: {name: intently-settings}}]
                env:
                  # Else the libraries start a thread for each of the node's cores.
                  - &threads
                    name: OMP_NUM_THREADS
                    valueFrom: &cores {resourceFieldRef: {resource: requests.cpu}}
                  - &polars {name: POLARS_MAX_THREADS, valueFrom: *cores}
                resources: {requests: {cpu: "2", memory: 4Gi}, limits: {memory: 8Gi}}
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
                volumeMounts:
                  - &at-data {name: home, mountPath: /data}
                  - &at-tmp {name: tmp, mountPath: /tmp}
              command: [tini, --, sleep, infinity]
              volumeMounts: &all-mounts [*at-data, *at-tmp, {name: backups, mountPath: /backups}]

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: intently-api}
    spec:
      selector: &api {matchLabels: {app: intently-api}}
      strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}}
      template:
        metadata: {labels: {app: intently-api}}
        spec:
          <<: *pod
          topologySpreadConstraints:
            - topologyKey: kubernetes.io/hostname
              maxSkew: 1
              whenUnsatisfiable: ScheduleAnyway
              labelSelector: *api
          containers:
            - <<: *container
              image: intently-serve
              args: [serve]
              envFrom: [*settings, {secretRef: {name: intently}}]
              env:
                - *threads
                - *polars
                - &redis
                  name: INTENTLY_REDIS
                  valueFrom: {secretKeyRef: {name: intently, key: INTENTLY_REDIS}}
              ports: [{name: http, containerPort: 8000}]
              resources: {requests: {cpu: "1", memory: 1Gi}, limits: {memory: 4Gi}}
              volumeMounts: [{name: home, mountPath: /data, readOnly: true}, *at-tmp]
              # Both routes ask Redis, and answer 200 without it, but only after a time-out.
              startupProbe:
                <<: &alive {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10}
                periodSeconds: 5
                failureThreshold: 120
              livenessProbe: {<<: *alive, periodSeconds: 20}
              readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 10}
              # Serve on until the Service has dropped this pod. Open requests then get 10 s.
              lifecycle: {preStop: {exec: {command: [sleep, "10"]}}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: intently-worker}
    spec:
      replicas: 1
      selector: {matchLabels: {app: intently-worker}}
      strategy: {type: Recreate}
      template:
        metadata: {labels: {app: intently-worker}}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [worker]
              env: [*threads, *polars, *redis]

  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: intently-train}
    spec:
      <<: &daily {timeZone: Etc/UTC, concurrencyPolicy: Forbid}
      schedule: 0 3 * * *
      jobTemplate:
        spec:
          backoffLimit: 1
          podFailurePolicy:
            rules: # The gate held the model back, and would again.
              - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
          template:
            metadata: {labels: {app: intently-train}}
            spec:
              <<: *pod
              restartPolicy: Never
              containers:
                - <<: *container
                  args: [train]

  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: intently-backup}
    spec:
      <<: *daily
      schedule: 0 2 * * *
      jobTemplate:
        spec:
          backoffLimit: 2
          template:
            metadata: {labels: {app: intently-backup}}
            spec:
              <<: *pod
              restartPolicy: Never
              volumes: *all-volumes
              containers:
                - <<: *container
                  image: intently-serve
                  command: [tini, -g, --, sh, -ec]
                  args:
                    - |
                      intently backup -o "/backups/daily-`date -u +%Y%m%d-%H%M%S`"
                      find /backups -maxdepth 1 \( -name 'daily-*' -o -name '.draft-*' \) \
                          -mtime +6 -exec rm -r {} +
                  resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 1Gi}}
                  volumeMounts: *all-mounts
