# Read: pkg/apis/v1 and pkg/controllers/nodepool.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: karpenter
  annotations:
    operator: Karpenter
    source: https://github.com/kubernetes-sigs/karpenter
    version: v1.14.1
spec:
  kinds: [NodeClaim.karpenter.sh, NodePool.karpenter.sh]
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  failedWhen: self.status.conditions.exists(c, c.type == 'ValidationSucceeded' && c.status == 'False')
