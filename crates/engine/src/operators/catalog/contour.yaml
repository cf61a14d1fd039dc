# Read: apis/projectcontour/v1 and internal/status.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: contour
  annotations:
    operator: Contour
    source: https://github.com/projectcontour/contour
    version: v1.33.6
spec:
  kinds: [HTTPProxy.projectcontour.io]
  # `invalid` is no failure: it also lasts until a Service or a Secret that the proxy names exists.
  readyWhen: self.status.currentStatus == 'valid'
  message: ${self.status.description}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: contour-delegations}
spec:
  kinds: [TLSCertificateDelegation.projectcontour.io]
  statusless: true
