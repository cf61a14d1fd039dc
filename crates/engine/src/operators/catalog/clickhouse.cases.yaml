apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {status: Completed, hosts: 2}
---
apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata: {name: host-failed, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {status: Completed, hosts: 2, hostsFailed: 1}
---
apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata: {name: rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {status: InProgress}
---
apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallation
metadata: {name: aborted, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {status: Aborted}
---
apiVersion: clickhouse-keeper.altinity.com/v1
kind: ClickHouseKeeperInstallation
metadata: {name: keeper, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {status: Completed}
---
apiVersion: clickhouse-keeper.altinity.com/v1
kind: ClickHouseKeeperInstallation
metadata: {name: keeper-rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {status: InProgress}
---
apiVersion: clickhouse.altinity.com/v1
kind: ClickHouseInstallationTemplate
metadata: {name: template, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
