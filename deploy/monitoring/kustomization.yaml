# For the Prometheus Operator and Grafana's dashboard sidecar. rule.sh adds the alerts.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [pod-monitor.yaml]
configMapGenerator:
  - name: intently-dashboard
    files: [intently.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
