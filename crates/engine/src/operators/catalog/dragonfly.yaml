# Read: api/v1alpha1, internal/controller and internal/resources.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: dragonfly
  annotations:
    operator: Dragonfly
    source: https://github.com/dragonflydb/dragonfly-operator
    version: v1.6.1
spec:
  kinds: [Dragonfly.dragonflydb.io]
  # Objects from older releases have the phase in lower case.
  readyWhen: self.status.phase in ['Ready', 'ready'] && !self.status.?isRollingUpdate.orValue(false)
  settle: 2s
  pods: {app: "${self.metadata.name}", app.kubernetes.io/name: dragonfly}
  growOnly: [spec.snapshot.persistentVolumeClaimSpec.resources.requests.storage]
