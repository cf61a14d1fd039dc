# One customer, from a directory of your Flux repository that holds its Namespace and Platform.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: acme
  namespace: flux-system
spec:
  interval: 10m
  # The first try may come before the CRD.
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./customers/acme
  prune: true
  # A Platform's status follows kstatus, so this waits for every step with no custom health check.
  wait: true
  timeout: 20m
