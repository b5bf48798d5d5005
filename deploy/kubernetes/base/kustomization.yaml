# Needs the Secret `intently`, with the keys and INTENTLY_REDIS. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, volumes.yaml, workloads.yaml, api.yaml]
configMapGenerator:
  - name: intently-settings
    literals:
      - INTENTLY_HOME=/data/home
