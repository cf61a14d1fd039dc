apiVersion: sql.cnrm.cloud.google.com/v1beta1
kind: SQLInstance
metadata: {name: up-to-date, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "True", reason: UpToDate}]}
---
apiVersion: sql.cnrm.cloud.google.com/v1beta1
kind: SQLInstance
metadata: {name: updating, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "False", reason: Updating}]}
---
apiVersion: sql.cnrm.cloud.google.com/v1beta1
kind: SQLInstance
metadata: {name: taken, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "False", reason: ManagementConflict}]}
---
apiVersion: core.cnrm.cloud.google.com/v1beta1
kind: ConfigConnectorContext
metadata: {name: context, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {healthy: true}
---
apiVersion: core.cnrm.cloud.google.com/v1beta1
kind: ConfigConnectorContext
metadata: {name: bad-context, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {healthy: false, errors: [no service account]}
