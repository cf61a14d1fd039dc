apiVersion: grafana.integreatly.org/v1beta1
kind: Grafana
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  stage: complete
  stageStatus: success
  conditions: [{type: GrafanaReady, status: "True", observedGeneration: 2}]
---
apiVersion: grafana.integreatly.org/v1beta1
kind: Grafana
metadata: {name: starting, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {stage: complete, stageStatus: failed, lastMessage: connection refused}
---
apiVersion: grafana.integreatly.org/v1beta1
kind: GrafanaDashboard
metadata: {name: shown, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: DashboardSynchronized, status: "True", observedGeneration: 2}]}
---
apiVersion: grafana.integreatly.org/v1beta1
kind: GrafanaDashboard
metadata: {name: no-grafana, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: NoMatchingInstance, status: "True", observedGeneration: 2}]}
---
apiVersion: grafana.integreatly.org/v1beta1
kind: GrafanaDashboard
metadata: {name: invalid, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {conditions: [{type: InvalidSpec, status: "True", observedGeneration: 2}]}
