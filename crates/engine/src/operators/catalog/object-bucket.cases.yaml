apiVersion: objectbucket.io/v1alpha1
kind: ObjectBucketClaim
metadata: {name: bound, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {phase: Bound}
---
apiVersion: objectbucket.io/v1alpha1
kind: ObjectBucketClaim
metadata: {name: pending, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {phase: Pending}
---
apiVersion: objectbucket.io/v1alpha1
kind: ObjectBucketClaim
metadata: {name: failed, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {phase: Failed}
