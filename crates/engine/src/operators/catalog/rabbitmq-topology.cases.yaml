apiVersion: rabbitmq.com/v1beta1
kind: Queue
metadata: {name: declared, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: rabbitmq.com/v1beta1
kind: Queue
metadata: {name: no-cluster, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "False", reason: FailedCreateOrUpdate}]}
---
apiVersion: rabbitmq.com/v1beta1
kind: User
metadata: {name: password-only, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: PasswordSynced, status: "True"}]}
