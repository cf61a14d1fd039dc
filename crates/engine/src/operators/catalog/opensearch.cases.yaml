apiVersion: opensearch.opster.io/v1
kind: OpenSearchCluster
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {general: {version: 3.1.0}}
status: {phase: RUNNING, initialized: true, health: green, version: 3.1.0, componentsStatus: [{}]}
---
apiVersion: opensearch.opster.io/v1
kind: OpenSearchCluster
metadata: {name: new, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {general: {version: 3.1.0}}
status: {phase: RUNNING, health: unknown, version: 3.1.0}
---
apiVersion: opensearch.opster.io/v1
kind: OpenSearchCluster
metadata: {name: restarting, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {general: {version: 3.1.0}}
status:
  phase: RUNNING
  initialized: true
  health: green
  version: 3.1.0
  componentsStatus: [{component: Restarter, status: InProgress}]
---
apiVersion: opensearch.opster.io/v1
kind: OpensearchRole
metadata: {name: created, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {state: CREATED}
---
apiVersion: opensearch.opster.io/v1
kind: OpensearchRole
metadata: {name: error, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {state: ERROR}
---
apiVersion: opensearch.opster.io/v1
kind: OpensearchRole
metadata: {name: taken, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {state: IGNORED}
