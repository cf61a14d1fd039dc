# Read: pkg/apis/certmanager/v1, pkg/controller/certificates and pkg/issuer.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: cert-manager
  annotations:
    operator: cert-manager
    source: https://github.com/cert-manager/cert-manager
    version: v1.21.1
spec:
  kinds: [Certificate.cert-manager.io]
  # Ready is true while the Secret holds a valid certificate for this spec, so also during a renewal. After a failed
  # issuance, cert-manager waits an hour or more.
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  failedWhen: >-
    self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'False')
    && self.status.conditions.exists(c, c.type == 'Issuing' && c.status == 'False' && c.reason != 'Issued')
  message: ${self.status.conditions.filter(c, c.type == 'Issuing' && c.status == 'False')[0].message}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: cert-manager-issuers}
spec:
  kinds: [ClusterIssuer.cert-manager.io, Issuer.cert-manager.io]
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
