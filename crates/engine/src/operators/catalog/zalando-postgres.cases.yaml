apiVersion: acid.zalan.do/v1
kind: postgresql
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {PostgresClusterStatus: Running}
---
apiVersion: acid.zalan.do/v1
kind: postgresql
metadata: {name: updating, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {PostgresClusterStatus: Updating}
---
apiVersion: acid.zalan.do/v1
kind: postgresql
metadata: {name: sync-failed, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {PostgresClusterStatus: SyncFailed}
---
apiVersion: acid.zalan.do/v1
kind: postgresql
metadata: {name: invalid, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {PostgresClusterStatus: Invalid}
