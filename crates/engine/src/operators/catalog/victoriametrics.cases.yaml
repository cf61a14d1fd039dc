apiVersion: operator.victoriametrics.com/v1beta1
kind: VMAgent
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, updateStatus: operational}
---
apiVersion: operator.victoriametrics.com/v1beta1
kind: VMAgent
metadata: {name: rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, updateStatus: expanding}
---
apiVersion: operator.victoriametrics.com/v1beta1
kind: VMRule
metadata: {name: unselected, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
---
apiVersion: operator.victoriametrics.com/v1beta1
kind: VMRule
metadata: {name: invalid, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {observedGeneration: 2, updateStatus: failed, reason: cannot parse the expression}
