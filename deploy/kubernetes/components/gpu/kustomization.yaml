# One GPU for each trainer and each API replica. Drop the second patch to serve on CPUs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata: {name: intently-train}
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
                containers:
                  - name: intently
                    image: intently-gpu
                    env: [{name: INTENTLY_DEVICE, value: cuda}]
                    resources: {limits: {nvidia.com/gpu: "1", memory: 16Gi}}
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: intently-api}
      spec:
        # An update cannot count on a spare GPU.
        strategy: {rollingUpdate: {maxUnavailable: 1, maxSurge: 0}}
        template:
          spec:
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: intently
                image: intently-gpu
                env: [{name: INTENTLY_DEVICE, value: cuda}]
                resources: {limits: {nvidia.com/gpu: "1", memory: 8Gi}}
