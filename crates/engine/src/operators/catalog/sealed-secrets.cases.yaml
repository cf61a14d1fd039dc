apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata: {name: unsealed, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, conditions: [{type: Synced, status: "True"}]}
---
apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata: {name: new, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
---
apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata: {name: wrong-key, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {observedGeneration: 2, conditions: [{type: Synced, status: "False", message: no key could decrypt secret}]}
