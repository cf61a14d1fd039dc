apiVersion: rds.aws.upbound.io/v1beta1
kind: Instance
metadata: {name: available, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Ready, status: "True"}, {type: Synced, status: "True", observedGeneration: 2}]}
---
apiVersion: rds.aws.upbound.io/v1beta1
kind: Instance
metadata: {name: edited, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "True"}, {type: Synced, status: "True", observedGeneration: 1}]}
---
apiVersion: rds.aws.upbound.io/v1beta1
kind: Instance
metadata: {name: update-refused, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  conditions:
    - {type: Ready, status: "True"}
    - {type: Synced, status: "False", observedGeneration: 2, reason: ReconcileError}
---
apiVersion: aws.upbound.io/v1beta1
kind: ProviderConfig
metadata: {name: credentials, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata: {name: provider, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Installed, status: "True"}, {type: Healthy, status: "True"}]}
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata: {name: unpacking, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Installed, status: "False"}]}
---
apiVersion: pkg.crossplane.io/v1
kind: ProviderRevision
metadata: {name: revision, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: RevisionHealthy, status: "True"}, {type: RuntimeHealthy, status: "True"}]}
---
apiVersion: pkg.crossplane.io/v1
kind: ProviderRevision
metadata: {name: no-pod, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: RevisionHealthy, status: "True"}, {type: RuntimeHealthy, status: "False"}]}
---
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata: {name: definition, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Established, status: "True"}]}
---
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata: {name: new-definition, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
---
apiVersion: ops.crossplane.io/v1alpha1
kind: Operation
metadata: {name: done, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Succeeded, status: "True"}]}
---
apiVersion: ops.crossplane.io/v1alpha1
kind: Operation
metadata: {name: given-up, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {conditions: [{type: Succeeded, status: "False"}]}
