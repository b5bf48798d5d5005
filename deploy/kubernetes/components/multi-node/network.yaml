# Gives each trainer the name JOB-N.intently-train.
apiVersion: v1
kind: Service
metadata: {name: intently-train}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: intently-train}
---
# torch.distributed trusts whoever connects.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: intently-train}
spec:
  podSelector: {matchLabels: {app: intently-train}}
  ingress:
    - from: [{podSelector: {matchLabels: {app: intently-train}}}]
