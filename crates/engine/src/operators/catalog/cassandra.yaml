# Read: apis/cassandra/v1beta1, its webhook, and pkg/reconciliation.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: cassandra
  annotations:
    operator: Cass Operator (K8ssandra)
    source: https://github.com/k8ssandra/cass-operator
    version: v1.32.0
spec:
  kinds: [CassandraDatacenter.cassandra.datastax.com]
  # Ready stays true during an update, which only the progress field shows.
  readyWhen: >-
    self.status.cassandraOperatorProgress == 'Ready'
    && self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  failedWhen: self.status.conditions.exists(c, c.type == 'Valid' && c.status == 'False')
  settle: 2s
  pods: {cassandra.datastax.com/datacenter: "${self.metadata.name}"}
  growOnly: [spec.storageConfig.cassandraDataVolumeClaimSpec.resources.requests.storage]
  immutable: [spec.clusterName, spec.datacenterName, spec.storageConfig.cassandraDataVolumeClaimSpec.storageClassName]
