apiVersion: projectcontour.io/v1
kind: HTTPProxy
metadata: {name: valid, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {currentStatus: valid, conditions: [{type: Valid, status: "True", observedGeneration: 2}]}
---
apiVersion: projectcontour.io/v1
kind: HTTPProxy
metadata: {name: edited, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {currentStatus: valid, conditions: [{type: Valid, status: "True", observedGeneration: 1}]}
---
apiVersion: projectcontour.io/v1
kind: HTTPProxy
metadata: {name: new, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {currentStatus: NotReconciled, description: Waiting for controller}
---
apiVersion: projectcontour.io/v1
kind: TLSCertificateDelegation
metadata: {name: delegation, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
