apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, phase: Ready, ceph: {health: HEALTH_OK}}
---
apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: unwell, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, phase: Ready, ceph: {health: HEALTH_ERR}}
---
apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: updating, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  observedGeneration: 2
  phase: Progressing
  conditions: [{type: Ready, status: "True", reason: ClusterCreated}]
---
apiVersion: ceph.rook.io/v1
kind: CephObjectStore
metadata: {name: store, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, phase: Ready}
---
apiVersion: ceph.rook.io/v1
kind: CephObjectStore
metadata: {name: store-failing, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {phase: Failure}
