apiVersion: k8s.mariadb.com/v1alpha1
kind: MariaDB
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Ready, status: "True", reason: StatefulSetReady}]}
---
apiVersion: k8s.mariadb.com/v1alpha1
kind: MariaDB
metadata: {name: awaits-update, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "True", reason: PendingUpdate}]}
---
apiVersion: k8s.mariadb.com/v1alpha1
kind: MariaDB
metadata: {name: starting, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "False", reason: StatefulSetNotReady}]}
---
apiVersion: k8s.mariadb.com/v1alpha1
kind: Grant
metadata: {name: granted, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Ready, status: "True", reason: Created}]}
---
apiVersion: k8s.mariadb.com/v1alpha1
kind: Grant
metadata: {name: refused, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "False", reason: Failed}]}
---
apiVersion: k8s.mariadb.com/v1alpha1
kind: Restore
metadata: {name: restored, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Complete, status: "True", reason: JobComplete}]}
---
apiVersion: k8s.mariadb.com/v1alpha1
kind: Restore
metadata: {name: job-failed, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {conditions: [{type: Complete, status: "True", reason: JobFailed}]}
