apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisCluster
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {clusterSize: 3}
status: {state: Ready, readyLeaderReplicas: 3, readyFollowerReplicas: 3}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisCluster
metadata: {name: no-followers, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {clusterSize: 3, redisFollower: {replicas: 0}}
status: {state: Ready, readyLeaderReplicas: 3}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisCluster
metadata: {name: scaled, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {clusterSize: 5}
status: {state: Ready, readyLeaderReplicas: 3, readyFollowerReplicas: 3}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisCluster
metadata: {name: repairing, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {clusterSize: 3}
status: {state: Failed, readyLeaderReplicas: 3, readyFollowerReplicas: 3}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisReplication
metadata: {name: elected, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {masterNode: cache-0}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: RedisReplication
metadata: {name: new, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
---
apiVersion: redis.redis.opstreelabs.in/v1beta2
kind: Redis
metadata: {name: silent, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
