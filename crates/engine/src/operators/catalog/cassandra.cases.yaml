apiVersion: cassandra.datastax.com/v1beta1
kind: CassandraDatacenter
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, cassandraOperatorProgress: Ready, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: cassandra.datastax.com/v1beta1
kind: CassandraDatacenter
metadata: {name: updating, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, cassandraOperatorProgress: Updating, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: cassandra.datastax.com/v1beta1
kind: CassandraDatacenter
metadata: {name: cannot-grow, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status:
  observedGeneration: 2
  cassandraOperatorProgress: Ready
  conditions: [{type: Ready, status: "True"}, {type: Valid, status: "False", reason: pvcResizeFailed}]
