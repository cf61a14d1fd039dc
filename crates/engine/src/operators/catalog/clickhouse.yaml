# Read: pkg/apis and the labelers in pkg/model.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: clickhouse
  annotations:
    operator: ClickHouse Operator (Altinity)
    source: https://github.com/Altinity/clickhouse-operator
    version: 0.25.6
spec:
  kinds: [ClickHouseInstallation.clickhouse.altinity.com]
  readyWhen: self.status.status == 'Completed' && self.status.?hostsFailed.orValue(0) == 0
  failedWhen: self.status.status == 'Aborted'
  settle: 2s
  pods: {clickhouse.altinity.com/chi: "${self.metadata.name}"}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: clickhouse-keeper}
spec:
  kinds: [ClickHouseKeeperInstallation.clickhouse-keeper.altinity.com]
  readyWhen: self.status.status == 'Completed'
  failedWhen: self.status.status == 'Aborted'
  settle: 2s
  pods: {clickhouse-keeper.altinity.com/chk: "${self.metadata.name}"}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: clickhouse-settings}
spec:
  kinds:
    - ClickHouseInstallationTemplate.clickhouse.altinity.com
    - ClickHouseOperatorConfiguration.clickhouse.altinity.com
  statusless: true
