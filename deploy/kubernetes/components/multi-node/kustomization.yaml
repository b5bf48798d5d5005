# Makes the scheduled training a torchrun over several pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [network.yaml]
patches: [{path: train.yaml}]
