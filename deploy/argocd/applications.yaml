# The operator from your copy of this repository, and one customer from your own. Replace the example.com names.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: platform-operator
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform-operator.git
    targetRevision: HEAD
    path: charts/platform-operator
    helm:
      valuesObject:
        image: {repository: registry.example.com/platform-operator}
  destination:
    server: https://kubernetes.default.svc
    namespace: platform-operator
  syncPolicy:
    automated: {prune: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: acme
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/customers.git
    targetRevision: HEAD
    # A directory with a Platform. It needs no sync waves: the order is inside the Platform.
    path: acme
  destination:
    server: https://kubernetes.default.svc
    namespace: acme
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
    # The first sync may come before the CRD.
    retry: {limit: 10}
