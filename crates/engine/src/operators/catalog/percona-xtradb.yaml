# Read: pkg/apis/pxc/v1, pkg/controller/pxc and pkg/naming.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: percona-xtradb
  annotations:
    operator: Percona Operator for MySQL (XtraDB Cluster)
    source: https://github.com/percona/percona-xtradb-cluster-operator
    version: v1.19.0
spec:
  kinds: [PerconaXtraDBCluster.pxc.percona.com]
  # The state is `error` after any failed reconcile, and the operator tries again.
  readyWhen: self.status.state == 'ready'
  settle: 2s
  pods: {app.kubernetes.io/instance: "${self.metadata.name}"}
  growOnly: [spec.pxc.volumeSpec.persistentVolumeClaim.resources.requests.storage]
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: percona-xtradb-runs}
spec:
  kinds: [PerconaXtraDBClusterBackup.pxc.percona.com, PerconaXtraDBClusterRestore.pxc.percona.com]
  readyWhen: self.status.state == 'Succeeded'
  failedWhen: self.status.state == 'Failed'
