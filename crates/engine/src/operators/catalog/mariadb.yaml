# Read: api/v1alpha1, pkg/builder/labels and pkg/condition.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: mariadb
  annotations:
    operator: MariaDB Operator
    source: https://github.com/mariadb-operator/mariadb-operator
    version: 26.6.0
spec:
  kinds: [MariaDB.k8s.mariadb.com]
  # Ready stays true while pods still wait for an update.
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.reason != 'PendingUpdate')
  settle: 2s
  pods: {app.kubernetes.io/instance: "${self.metadata.name}", app.kubernetes.io/name: mariadb}
  growOnly: [spec.storage.size]
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: mariadb-objects}
spec:
  kinds:
    - Connection.k8s.mariadb.com
    - Database.k8s.mariadb.com
    - ExternalMariaDB.k8s.mariadb.com
    - Grant.k8s.mariadb.com
    - MaxScale.k8s.mariadb.com
    - User.k8s.mariadb.com
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: mariadb-restores}
spec:
  kinds: [Restore.k8s.mariadb.com]
  # Complete turns true when the Job fails, too.
  readyWhen: self.status.conditions.exists(c, c.type == 'Complete' && c.reason == 'JobComplete')
  failedWhen: self.status.conditions.exists(c, c.type == 'Complete' && c.reason == 'JobFailed')
