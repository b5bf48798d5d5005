apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: intently
resources: [../../base]
components:
  - ../../components/redis
  - ../../components/multi-node
images:
  - {name: intently-serve, newName: registry.example/intently-serve, newTag: 0.1.0}
  - {name: intently-train, newName: registry.example/intently-train, newTag: 0.1.0}
