# Read: api/v1beta1 and controllers.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: grafana
  annotations:
    operator: Grafana Operator
    source: https://github.com/grafana/grafana-operator
    version: v5.24.0
spec:
  kinds: [Grafana.grafana.integreatly.org]
  readyWhen: self.status.stage == 'complete' && self.status.stageStatus == 'success'
  message: ${self.status.lastMessage}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: grafana-objects}
spec:
  kinds:
    - GrafanaAlertRuleGroup.grafana.integreatly.org
    - GrafanaContactPoint.grafana.integreatly.org
    - GrafanaDashboard.grafana.integreatly.org
    - GrafanaDatasource.grafana.integreatly.org
    - GrafanaFolder.grafana.integreatly.org
    - GrafanaLibraryPanel.grafana.integreatly.org
    - GrafanaManifest.grafana.integreatly.org
    - GrafanaMuteTiming.grafana.integreatly.org
    - GrafanaNotificationPolicy.grafana.integreatly.org
    - GrafanaNotificationTemplate.grafana.integreatly.org
    - GrafanaServiceAccount.grafana.integreatly.org
  # Each kind has a condition of its own, such as DashboardSynchronized.
  readyWhen: >-
    self.status.conditions.exists(c, c.type.endsWith('Synchronized') && c.status == 'True')
    && !self.status.conditions.exists(c, c.type == 'NoMatchingInstance' && c.status == 'True')
  failedWhen: self.status.conditions.exists(c, c.type == 'InvalidSpec' && c.status == 'True')
