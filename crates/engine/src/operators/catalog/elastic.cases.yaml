apiVersion: elasticsearch.k8s.elastic.co/v1
kind: Elasticsearch
metadata: {name: one-node, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  observedGeneration: 2
  phase: Ready
  health: yellow
  conditions: [{type: ReconciliationComplete, status: "True"}]
---
apiVersion: elasticsearch.k8s.elastic.co/v1
kind: Elasticsearch
metadata: {name: red, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  observedGeneration: 2
  phase: Ready
  health: red
  conditions: [{type: ReconciliationComplete, status: "True"}]
---
apiVersion: elasticsearch.k8s.elastic.co/v1
kind: Elasticsearch
metadata: {name: rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, phase: ApplyingChanges, health: green}
---
apiVersion: elasticsearch.k8s.elastic.co/v1
kind: Elasticsearch
metadata: {name: invalid, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {observedGeneration: 2, phase: Invalid}
---
apiVersion: kibana.k8s.elastic.co/v1
kind: Kibana
metadata: {name: kibana, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {version: 9.1.0}
status: {observedGeneration: 2, health: green, version: 9.1.0, count: 1, availableNodes: 1}
---
apiVersion: kibana.k8s.elastic.co/v1
kind: Kibana
metadata: {name: kibana-rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {version: 9.1.0}
status: {observedGeneration: 2, health: green, version: 9.1.0, count: 2, availableNodes: 1}
---
apiVersion: apm.k8s.elastic.co/v1
kind: ApmServer
metadata: {name: apm, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {version: 9.1.0}
status: {observedGeneration: 2, health: green, version: 9.1.0, count: 1, availableNodes: 1}
---
apiVersion: apm.k8s.elastic.co/v1
kind: ApmServer
metadata: {name: apm-upgraded, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {version: 9.1.0}
status: {observedGeneration: 2, health: green, version: 9.0.0, count: 1, availableNodes: 1}
