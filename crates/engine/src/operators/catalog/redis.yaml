# Read: api/*/v1beta2, internal/controller and internal/k8sutils.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: redis-cluster
  annotations:
    operator: Redis Operator (Opstree)
    source: https://github.com/OT-CONTAINER-KIT/redis-operator
    version: v0.26.0
spec:
  kinds: [RedisCluster.redis.redis.opstreelabs.in]
  # Failed is no final state: the operator goes on to repair the cluster.
  readyWhen: >-
    self.status.state == 'Ready'
    && self.status.readyLeaderReplicas == self.spec.?redisLeader.replicas.orValue(self.spec.clusterSize)
    && self.status.?readyFollowerReplicas.orValue(0) == self.spec.?redisFollower.replicas.orValue(self.spec.clusterSize)
  settle: 2s
  pods: {app: "${self.metadata.name}-leader", redis_setup_type: cluster}
  growOnly: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  immutable: [spec.storage.volumeClaimTemplate.spec.storageClassName]
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: redis-replication}
spec:
  kinds: [RedisReplication.redis.redis.opstreelabs.in]
  # Its status names the primary, and says nothing of the replicas.
  readyWhen: self.status.masterNode != ''
  settle: 2s
  pods: {app: "${self.metadata.name}", redis_setup_type: replication}
  growOnly: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  immutable: [spec.storage.volumeClaimTemplate.spec.storageClassName]
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: redis-standalone}
spec:
  kinds: [Redis.redis.redis.opstreelabs.in]
  # Its status is always empty, so nothing can prove it Ready. Set `readyWhen: 'true'`, and wait for the StatefulSet of
  # the same name in an `existing` component.
  pods: {app: "${self.metadata.name}", redis_setup_type: standalone}
  growOnly: [spec.storage.volumeClaimTemplate.spec.resources.requests.storage]
  immutable: [spec.storage.volumeClaimTemplate.spec.storageClassName]
