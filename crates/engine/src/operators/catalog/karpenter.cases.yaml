apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: ready, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  conditions:
    - {type: Ready, status: "True", observedGeneration: 2}
    - {type: NodeRegistrationHealthy, status: "Unknown", observedGeneration: 2}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: no-class, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  conditions:
    - {type: Ready, status: "False", observedGeneration: 2}
    - {type: NodeClassReady, status: "False", observedGeneration: 2}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: invalid, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status:
  conditions:
    - {type: Ready, status: "False", observedGeneration: 2}
    - {type: ValidationSucceeded, status: "False", observedGeneration: 2}
