apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {mode: deployment}
status:
  observedGeneration: 2
  scale: {replicas: 2, statusReplicas: 2/2}
  conditions: [{type: Ready, status: "True", observedGeneration: 2}]
---
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata: {name: starting, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {mode: deployment}
status:
  observedGeneration: 2
  scale: {replicas: 2, statusReplicas: 1/2}
  conditions: [{type: Ready, status: "True", observedGeneration: 2}]
---
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata: {name: no-pods-yet, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {mode: deployment}
status:
  observedGeneration: 2
  scale: {statusReplicas: 0/0}
  conditions: [{type: Ready, status: "True", observedGeneration: 2}]
---
apiVersion: opentelemetry.io/v1beta1
kind: OpenTelemetryCollector
metadata: {name: sidecar, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {mode: sidecar}
status: {observedGeneration: 2, version: 0.158.0}
---
apiVersion: opentelemetry.io/v1alpha1
kind: Instrumentation
metadata: {name: settings, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
