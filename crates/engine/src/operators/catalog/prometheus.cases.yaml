apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  replicas: 2
  updatedReplicas: 2
  conditions:
    - {type: Available, status: "True", observedGeneration: 2}
    - {type: Reconciled, status: "True", observedGeneration: 2}
---
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  replicas: 2
  updatedReplicas: 1
  conditions:
    - {type: Available, status: "True", observedGeneration: 2}
    - {type: Reconciled, status: "True", observedGeneration: 2}
---
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: one-down, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  replicas: 2
  updatedReplicas: 2
  conditions:
    - {type: Available, status: "Degraded", observedGeneration: 2}
    - {type: Reconciled, status: "True", observedGeneration: 2}
---
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: edited, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  replicas: 2
  updatedReplicas: 2
  conditions:
    - {type: Available, status: "True", observedGeneration: 2}
    - {type: Reconciled, status: "True", observedGeneration: 1}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: monitor, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
