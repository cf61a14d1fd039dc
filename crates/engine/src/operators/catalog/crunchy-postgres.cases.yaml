apiVersion: postgres-operator.crunchydata.com/v1
kind: PostgresCluster
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {instances: [{name: a, replicas: 2}]}
status: {observedGeneration: 2, instances: [{name: a, replicas: 2, readyReplicas: 2, updatedReplicas: 2}]}
---
apiVersion: postgres-operator.crunchydata.com/v1
kind: PostgresCluster
metadata: {name: unnamed, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {instances: [{name: "", replicas: 1}]}
status: {observedGeneration: 2, instances: [{name: "00", readyReplicas: 1, updatedReplicas: 1}]}
---
apiVersion: postgres-operator.crunchydata.com/v1
kind: PostgresCluster
metadata: {name: rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {instances: [{name: a, replicas: 2}]}
status: {observedGeneration: 2, instances: [{name: a, replicas: 2, readyReplicas: 2, updatedReplicas: 1}]}
---
apiVersion: postgres-operator.crunchydata.com/v1
kind: PostgresCluster
metadata: {name: starting, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {instances: [{name: a, replicas: 2}]}
status: {observedGeneration: 2, instances: [{name: a, replicas: 2}]}
---
apiVersion: postgres-operator.crunchydata.com/v1
kind: PostgresCluster
metadata: {name: paused, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {instances: [{name: a, replicas: 2}]}
status:
  observedGeneration: 2
  instances: [{name: a, readyReplicas: 2, updatedReplicas: 2}]
  conditions: [{type: Progressing, status: "False", reason: Paused}]
