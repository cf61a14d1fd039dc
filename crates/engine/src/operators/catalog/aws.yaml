# Read: apis/core/v1alpha1, pkg/condition and pkg/runtime.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: aws
  annotations:
    operator: AWS Controllers for Kubernetes
    source: https://github.com/aws-controllers-k8s/runtime
    version: v0.61.0
spec:
  kinds: ["*.*.services.k8s.aws"]
  # Controllers that are built on an older runtime have no Ready condition.
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'ACK.ResourceSynced' && c.status == 'True')
    && !self.status.conditions.exists(c, c.type == 'ACK.Recoverable' && c.status == 'True')
  failedWhen: self.status.conditions.exists(c, c.type == 'ACK.Terminal' && c.status == 'True')
