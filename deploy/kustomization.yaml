# A base for your own kustomization, which names the image:
#   images: [{name: localhost/platform-operator, newName: registry.example.com/platform-operator}]
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [install.yaml]
