# Read: pkg/apis/acid.zalan.do/v1 and pkg/cluster.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: zalando-postgres
  annotations:
    operator: Postgres Operator (Zalando)
    source: https://github.com/zalando/postgres-operator
    version: v2.0.1
spec:
  kinds: [postgresql.acid.zalan.do]
  # SyncFailed is left out of the failures, because the next sync may end it.
  readyWhen: self.status.PostgresClusterStatus == 'Running'
  failedWhen: self.status.PostgresClusterStatus in ['CreateFailed', 'UpdateFailed', 'Invalid']
  settle: 2s
  pods: {cluster-name: "${self.metadata.name}"}
  growOnly: [spec.volume.size]
