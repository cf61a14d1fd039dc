# Read: api/operator and internal/controller/operator/factory/reconcile.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: victoriametrics
  annotations:
    operator: VictoriaMetrics Operator
    source: https://github.com/VictoriaMetrics/operator
    version: v0.74.1
spec:
  kinds:
    - VLAgent.operator.victoriametrics.com
    - VLCluster.operator.victoriametrics.com
    - VLSingle.operator.victoriametrics.com
    - VMAgent.operator.victoriametrics.com
    - VMAlert.operator.victoriametrics.com
    - VMAlertmanager.operator.victoriametrics.com
    - VMAuth.operator.victoriametrics.com
    - VMCluster.operator.victoriametrics.com
    - VMSingle.operator.victoriametrics.com
    - VTCluster.operator.victoriametrics.com
    - VTSingle.operator.victoriametrics.com
  # The operator tries again after `failed`.
  readyWhen: self.status.updateStatus == 'operational'
  settle: 2s
  pods: {app.kubernetes.io/instance: "${self.metadata.name}", managed-by: vm-operator}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: victoriametrics-settings}
spec:
  kinds:
    - VMAlertmanagerConfig.operator.victoriametrics.com
    - VMNodeScrape.operator.victoriametrics.com
    - VMPodScrape.operator.victoriametrics.com
    - VMProbe.operator.victoriametrics.com
    - VMRule.operator.victoriametrics.com
    - VMScrapeConfig.operator.victoriametrics.com
    - VMServiceScrape.operator.victoriametrics.com
    - VMStaticScrape.operator.victoriametrics.com
    - VMUser.operator.victoriametrics.com
  # These get a status only once a server selects them.
  statusless: true
  failedWhen: self.status.updateStatus == 'failed'
