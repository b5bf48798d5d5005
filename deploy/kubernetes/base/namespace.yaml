apiVersion: v1
kind: Namespace
metadata:
  name: intently
  labels: {pod-security.kubernetes.io/enforce: restricted}
