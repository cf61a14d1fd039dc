# The operator from your copy of this repository. Replace the example.com names.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: platform-operator
  namespace: flux-system
spec:
  interval: 1h
  url: https://git.example.com/platform-operator.git
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: platform-operator
  namespace: flux-system
spec:
  interval: 1h
  releaseName: platform-operator
  targetNamespace: platform-operator
  install: {createNamespace: true}
  chart:
    spec:
      chart: charts/platform-operator
      sourceRef: {kind: GitRepository, name: platform-operator}
  values:
    image: {repository: registry.example.com/platform-operator}
