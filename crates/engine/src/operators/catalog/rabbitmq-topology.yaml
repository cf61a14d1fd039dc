# Read: api/v1beta1, and the topology controller and webhooks in internal.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: rabbitmq-topology
  annotations:
    operator: RabbitMQ Messaging Topology Operator
    source: https://github.com/rabbitmq/messaging-topology-operator
    version: v1.20.1
spec:
  kinds:
    - Binding.rabbitmq.com
    - Exchange.rabbitmq.com
    - Federation.rabbitmq.com
    - OperatorPolicy.rabbitmq.com
    - Permission.rabbitmq.com
    - Policy.rabbitmq.com
    - Queue.rabbitmq.com
    - SchemaReplication.rabbitmq.com
    - Shovel.rabbitmq.com
    - SuperStream.rabbitmq.com
    - TopicPermission.rabbitmq.com
    - User.rabbitmq.com
    - Vhost.rabbitmq.com
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: rabbitmq-queues}
spec:
  kinds: [Exchange.rabbitmq.com, Queue.rabbitmq.com]
  # The operator's webhook refuses these too, but only once the rest of an edit has been written.
  immutable: [spec.name, spec.vhost, spec.type, spec.autoDelete, spec.rabbitmqClusterReference]
