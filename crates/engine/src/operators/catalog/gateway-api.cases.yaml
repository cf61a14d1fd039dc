apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: programmed, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  conditions:
    - {type: Accepted, status: "True", observedGeneration: 2}
    - {type: Programmed, status: "True", observedGeneration: 2}
  listeners: [{name: web, conditions: [{type: Programmed, status: "True"}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: no-certificate, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  conditions: [{type: Programmed, status: "True", observedGeneration: 2}]
  listeners: [{name: web, conditions: [{type: Programmed, status: "False"}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: bad-reference, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  conditions:
    - {type: Programmed, status: "True", observedGeneration: 2}
    - {type: ResolvedRefs, status: "False", observedGeneration: 2}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: new, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  conditions:
    - {type: Accepted, status: "Unknown", reason: Pending}
    - {type: Programmed, status: "Unknown", reason: Pending}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: refused, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {conditions: [{type: Accepted, status: "False", observedGeneration: 2, reason: InvalidParameters}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: class, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: class-edited, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Accepted, status: "True", observedGeneration: 1}]}
---
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: grant, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
