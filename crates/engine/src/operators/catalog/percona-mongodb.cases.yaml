apiVersion: psmdb.percona.com/v1
kind: PerconaServerMongoDB
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {observedGeneration: 2, state: ready}
---
apiVersion: psmdb.percona.com/v1
kind: PerconaServerMongoDB
metadata: {name: edited, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 1, state: ready}
---
apiVersion: psmdb.percona.com/v1
kind: PerconaServerMongoDB
metadata: {name: paused, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, state: paused}
---
apiVersion: psmdb.percona.com/v1
kind: PerconaServerMongoDBBackup
metadata: {name: taken, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {state: ready}
---
apiVersion: psmdb.percona.com/v1
kind: PerconaServerMongoDBBackup
metadata: {name: rejected, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {state: rejected}
