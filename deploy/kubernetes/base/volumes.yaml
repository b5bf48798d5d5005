# The storage must be shared between nodes, and honour flock between them, as NFSv4 and CephFS do.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: intently-home}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: intently-backups}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 200Gi}}
