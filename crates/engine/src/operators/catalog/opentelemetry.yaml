# Read: apis, internal/status/collector and internal/manifests/manifestutils.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: opentelemetry
  annotations:
    operator: OpenTelemetry Operator
    source: https://github.com/open-telemetry/opentelemetry-operator
    version: v0.158.0
spec:
  kinds: [OpenTelemetryCollector.opentelemetry.io]
  # Ready only says that the workload was written. The pods are counted in a text such as 1/2, and a sidecar has none.
  readyWhen: >-
    !self.status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'False')
    && (self.spec.?mode.orValue('') == 'sidecar' && has(self.status.version)
    || self.status.scale.statusReplicas == string(self.status.scale.replicas) + '/'
    + string(self.status.scale.replicas))
  settle: 2s
  pods: {app.kubernetes.io/instance: "${self.metadata.namespace}.${self.metadata.name}"}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: opentelemetry-settings}
spec:
  kinds: [Instrumentation.opentelemetry.io]
  statusless: true
