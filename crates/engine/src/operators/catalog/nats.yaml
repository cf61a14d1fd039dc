# Read: pkg/jetstream/apis, controllers and internal/controller.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: nats
  annotations:
    operator: NATS JetStream Controller
    source: https://github.com/nats-io/nack
    version: v0.22.4
spec:
  kinds:
    - Consumer.jetstream.nats.io
    - KeyValue.jetstream.nats.io
    - ObjectStore.jetstream.nats.io
    - Stream.jetstream.nats.io
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: nats-accounts}
spec:
  kinds: [Account.jetstream.nats.io]
  # It holds settings for the other kinds, and the default controller writes no status to it.
  statusless: true
