apiVersion: s3.services.k8s.aws/v1alpha1
kind: Bucket
metadata: {name: synced, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: ACK.ResourceSynced, status: "True"}]}
---
apiVersion: s3.services.k8s.aws/v1alpha1
kind: Bucket
metadata: {name: creating, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: ACK.ResourceSynced, status: "False"}]}
---
apiVersion: s3.services.k8s.aws/v1alpha1
kind: Bucket
metadata: {name: throttled, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: ACK.ResourceSynced, status: "True"}, {type: ACK.Recoverable, status: "True"}]}
---
apiVersion: rds.services.k8s.aws/v1alpha1
kind: DBInstance
metadata: {name: refused, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {conditions: [{type: ACK.ResourceSynced, status: "True"}, {type: ACK.Terminal, status: "True"}]}
