apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: routes, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: policy, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
