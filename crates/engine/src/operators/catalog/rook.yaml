# Read: pkg/apis/ceph.rook.io/v1 and pkg/operator/ceph.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: rook-cluster
  annotations:
    operator: Rook
    source: https://github.com/rook/rook
    version: v1.20.6
spec:
  kinds: [CephCluster.ceph.rook.io]
  # The Ready condition stays from the cluster's creation, so only the phase is current. An external cluster is
  # Connected.
  readyWhen: >-
    self.status.phase in ['Ready', 'Connected']
    && self.status.?ceph.health.orValue('HEALTH_OK') == 'HEALTH_OK'
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: rook}
spec:
  kinds:
    - CephBlockPool.ceph.rook.io
    - CephFilesystem.ceph.rook.io
    - CephObjectStore.ceph.rook.io
    - CephObjectStoreUser.ceph.rook.io
  # Rook tries again after the phases Failure and ReconcileFailed.
  readyWhen: self.status.phase == 'Ready'
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: rook-gateways}
spec:
  kinds: [CephObjectStore.ceph.rook.io]
  pods: {rook_object_store: "${self.metadata.name}"}
