apiVersion: dragonflydb.io/v1alpha1
kind: Dragonfly
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {phase: Ready}
---
apiVersion: dragonflydb.io/v1alpha1
kind: Dragonfly
metadata: {name: older, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {phase: ready}
---
apiVersion: dragonflydb.io/v1alpha1
kind: Dragonfly
metadata: {name: created, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {phase: ResourcesCreated}
---
apiVersion: dragonflydb.io/v1alpha1
kind: Dragonfly
metadata: {name: rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {phase: ready, isRollingUpdate: true}
