apiVersion: pxc.percona.com/v1
kind: PerconaXtraDBCluster
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, state: ready}
---
apiVersion: pxc.percona.com/v1
kind: PerconaXtraDBCluster
metadata: {name: starting, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, state: initializing}
---
apiVersion: pxc.percona.com/v1
kind: PerconaXtraDBCluster
metadata: {name: error, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, state: error}
---
apiVersion: pxc.percona.com/v1
kind: PerconaXtraDBClusterBackup
metadata: {name: taken, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {state: Succeeded}
---
apiVersion: pxc.percona.com/v1
kind: PerconaXtraDBClusterBackup
metadata: {name: under-way, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {state: Running}
---
apiVersion: pxc.percona.com/v1
kind: PerconaXtraDBClusterBackup
metadata: {name: failed, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {state: Failed}
