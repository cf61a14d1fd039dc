apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  observedGeneration: 2
  conditions:
    - {type: AllReplicasReady, status: "True"}
    - {type: ClusterAvailable, status: "True"}
    - {type: NoWarnings, status: "False"}
    - {type: ReconcileSuccess, status: "True"}
---
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata: {name: one-of-three, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  observedGeneration: 2
  conditions:
    - {type: AllReplicasReady, status: "False", reason: NotAllPodsReady}
    - {type: ClusterAvailable, status: "True"}
    - {type: ReconcileSuccess, status: "True"}
---
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata: {name: edited, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  observedGeneration: 1
  conditions: [{type: AllReplicasReady, status: "True"}, {type: ReconcileSuccess, status: "True"}]
---
apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata: {name: scaled-down, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status:
  observedGeneration: 2
  conditions:
    - {type: AllReplicasReady, status: "True"}
    - {type: ReconcileSuccess, status: "False", reason: UnsupportedOperation}
