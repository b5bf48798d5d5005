apiVersion: 1
providers:
  - {name: intently, type: file, options: {path: /etc/grafana/dashboards}}
