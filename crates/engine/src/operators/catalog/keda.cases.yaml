apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: idle, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  conditions: [{type: Ready, status: "True"}, {type: Active, status: "False"}, {type: Fallback, status: "Unknown"}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: scaler-fails, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "True"}, {type: Fallback, status: "True"}]}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: no-target, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "False", reason: ScaledObjectCheckFailed}]}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: unused, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
