# Read: api/v1beta1, internal/controller, internal/resource and internal/status.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: rabbitmq
  annotations:
    operator: RabbitMQ Cluster Operator
    source: https://github.com/rabbitmq/cluster-operator
    version: v2.22.3
spec:
  kinds: [RabbitmqCluster.rabbitmq.com]
  # A cluster that is scaled to zero has no replica to be ready.
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'ReconcileSuccess' && c.status == 'True')
    && self.status.conditions.exists(c, c.type == 'AllReplicasReady'
    && (c.status == 'True' || c.reason == 'ScaledToZero'))
  failedWhen: >-
    self.status.conditions.exists(c, c.type == 'ReconcileSuccess'
    && c.reason in ['UnsupportedOperation', 'InvalidConfiguration'])
  settle: 2s
  pods: {app.kubernetes.io/name: "${self.metadata.name}", app.kubernetes.io/component: rabbitmq}
  growOnly: [spec.persistence.storage]
  immutable: [spec.persistence.storageClassName]
