apiVersion: batch/v1
kind: CronJob
metadata: {name: intently-train}
spec:
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: 2 # These two and --nnodes must agree.
      parallelism: 2
      backoffLimit: 0 # One pod cannot rejoin the others.
      template:
        spec:
          subdomain: intently-train
          volumes: [{name: shm, emptyDir: {medium: Memory}}]
          containers:
            - name: intently
              command:
                - tini
                - --
                - torchrun
                - --nnodes=2
                - --nproc-per-node=1
                - --node-rank=$(NODE)
                - --master-addr=$(JOB)-0.intently-train
                - --master-port=29500
                - -m
                - intently
              env:
                - name: JOB
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                - name: NODE
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
              volumeMounts: [{name: shm, mountPath: /dev/shm}]
