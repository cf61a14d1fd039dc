# Read: apis/v1. Routes have a proof in code.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: gateway
  annotations:
    operator: Gateway API
    source: https://github.com/kubernetes-sigs/gateway-api
    version: v1.6.1
spec:
  kinds: [Gateway.gateway.networking.k8s.io]
  # A Gateway can be programmed while one of its listeners is not.
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'Programmed' && c.status == 'True')
    && self.status.?listeners.orValue([]).all(l, l.conditions.exists(c, c.type == 'Programmed' && c.status == 'True')
    && !l.conditions.exists(c, c.type == 'ResolvedRefs' && c.status == 'False'))
    && !self.status.conditions.exists(c, c.type == 'ResolvedRefs' && c.status == 'False')
  failedWhen: self.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'False' && c.reason != 'Pending')
  settle: 2s
  pods: {gateway.networking.k8s.io/gateway-name: "${self.metadata.name}"}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: gateway-class}
spec:
  kinds: [GatewayClass.gateway.networking.k8s.io]
  readyWhen: self.status.conditions.exists(c, c.type == 'Accepted' && c.status == 'True')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: gateway-grants}
spec:
  kinds: [ReferenceGrant.gateway.networking.k8s.io]
  statusless: true
