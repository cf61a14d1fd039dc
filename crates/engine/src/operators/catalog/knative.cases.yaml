apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: serving, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: starting, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "Unknown"}]}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: no-revision, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "False", reason: RevisionMissing}]}
