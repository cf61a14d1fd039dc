# Read: pkg/apis/sealedsecrets/v1alpha1 and pkg/controller.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: sealed-secrets
  annotations:
    operator: Sealed Secrets
    source: https://github.com/bitnami-labs/sealed-secrets
    version: v0.36.6
spec:
  kinds: [SealedSecret.bitnami.com]
  readyWhen: self.status.conditions.exists(c, c.type == 'Synced' && c.status == 'True')
  failedWhen: self.status.conditions.exists(c, c.type == 'Synced' && c.status == 'False')
  message: ${self.status.conditions[0].message}
