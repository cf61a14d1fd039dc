# What the API server records for the scenarios: every write, and every request of anyone under test.
apiVersion: audit.k8s.io/v1
kind: Policy
omitManagedFields: true
rules:
  - level: None
    users: ["system:apiserver"]
  # Marks a restart of the API server.
  - level: Metadata
    nonResourceURLs: [/readyz]
  - level: None
    users: [admin, stand-in, kube-controller-manager]
    verbs: [get, list, watch]
  - level: None
    users: [kube-controller-manager]
    resources: [{resources: [events]}]
  - level: Metadata
    verbs: [get, list, watch]
  - level: Metadata
    resources:
      - resources: [secrets, serviceaccounts/token]
      - group: apiextensions.k8s.io
  - level: RequestResponse
