# Read: pkg/apis/monitoring, pkg/operator, and the controllers of Prometheus, Alertmanager and Thanos.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: prometheus
  annotations:
    operator: Prometheus Operator
    source: https://github.com/prometheus-operator/prometheus-operator
    version: v0.93.0
spec:
  kinds:
    - Alertmanager.monitoring.coreos.com
    - Prometheus.monitoring.coreos.com
    - PrometheusAgent.monitoring.coreos.com
    - ThanosRuler.monitoring.coreos.com
  # Available counts ready pods, whichever spec they run. Just after an edit, the old pods still count as updated.
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'Reconciled' && c.status == 'True')
    && self.status.conditions.exists(c, c.type == 'Available' && c.status == 'True')
    && self.status.?updatedReplicas.orValue(0) == self.status.?replicas.orValue(0)
  settle: 2s
  pods: {app.kubernetes.io/instance: "${self.metadata.name}", app.kubernetes.io/managed-by: prometheus-operator}
  growOnly: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: prometheus-settings}
spec:
  kinds:
    - AlertmanagerConfig.monitoring.coreos.com
    - PodMonitor.monitoring.coreos.com
    - Probe.monitoring.coreos.com
    - PrometheusRule.monitoring.coreos.com
    - ScrapeConfig.monitoring.coreos.com
    - ServiceMonitor.monitoring.coreos.com
  statusless: true
