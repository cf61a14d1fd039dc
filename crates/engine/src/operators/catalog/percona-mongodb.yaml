# Read: pkg/apis/psmdb/v1 and pkg/controller/perconaservermongodb.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: percona-mongodb
  annotations:
    operator: Percona Operator for MongoDB
    source: https://github.com/percona/percona-server-mongodb-operator
    version: v1.22.0
spec:
  kinds: [PerconaServerMongoDB.psmdb.percona.com]
  # The state is `error` after any failed reconcile, and the operator tries again.
  readyWhen: self.status.state == 'ready'
  settle: 2s
  pods: {app.kubernetes.io/instance: "${self.metadata.name}"}
  growOnly: ["spec.replsets[*].volumeSpec.persistentVolumeClaim.resources.requests.storage"]
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: percona-mongodb-runs}
spec:
  kinds: [PerconaServerMongoDBBackup.psmdb.percona.com, PerconaServerMongoDBRestore.psmdb.percona.com]
  readyWhen: self.status.state == 'ready'
  failedWhen: self.status.state in ['error', 'rejected']
