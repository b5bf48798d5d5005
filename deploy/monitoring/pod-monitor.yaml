apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: intently}
spec:
  selector: {matchLabels: {app: intently-api}}
  podMetricsEndpoints:
    - port: http
      interval: 15s
      authorization: {credentials: {name: intently, key: INTENTLY_ADMIN_KEY}}
      relabelings: [{action: replace, targetLabel: job, replacement: intently}]
