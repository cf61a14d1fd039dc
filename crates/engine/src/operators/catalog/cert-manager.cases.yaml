apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: issued, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Ready, status: "True", observedGeneration: 2}]}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: renewing, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  conditions:
    - {type: Ready, status: "True", observedGeneration: 2}
    - {type: Issuing, status: "True", observedGeneration: 2, reason: Renewing}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: edited, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "True", observedGeneration: 1}]}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: issuing, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  conditions:
    - {type: Ready, status: "False", observedGeneration: 2}
    - {type: Issuing, status: "True", observedGeneration: 2}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: just-issued, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  conditions:
    - {type: Ready, status: "False", observedGeneration: 2}
    - {type: Issuing, status: "False", observedGeneration: 2, reason: Issued}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: refused, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status:
  conditions:
    - {type: Ready, status: "False", observedGeneration: 2}
    - {type: Issuing, status: "False", observedGeneration: 2, reason: Failed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: issuer, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Ready, status: "True", observedGeneration: 2}]}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: no-key, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "False", observedGeneration: 2, reason: ErrGetKeyPair}]}
