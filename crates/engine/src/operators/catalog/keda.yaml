# Read: apis/keda/v1alpha1, controllers/keda and pkg/scaling/executor.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: keda
  annotations:
    operator: KEDA
    source: https://github.com/kedacore/keda
    version: v2.20.2
spec:
  kinds: [ScaledJob.keda.sh, ScaledObject.keda.sh]
  # Active is false whenever there is no load, and Paused is asked for. Neither is a fault. Fallback is true while a
  # scaler fails.
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    && !self.status.conditions.exists(c, c.type == 'Fallback' && c.status == 'True')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: keda-settings}
spec:
  kinds: [ClusterTriggerAuthentication.keda.sh, TriggerAuthentication.keda.sh]
  # These get a status only once something uses them.
  statusless: true
