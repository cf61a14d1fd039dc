apiVersion: jetstream.nats.io/v1beta2
kind: Stream
metadata: {name: created, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "True", reason: Created}]}
---
apiVersion: jetstream.nats.io/v1beta2
kind: Stream
metadata: {name: no-server, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "False", reason: Errored}]}
---
apiVersion: jetstream.nats.io/v1beta2
kind: Account
metadata: {name: settings, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
