apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: synced, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {refreshInterval: 1h}
status: {syncedResourceVersion: 2-abc, conditions: [{type: Ready, status: "True", reason: SecretSynced}]}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: edited, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {refreshInterval: 1h}
status: {syncedResourceVersion: 1-abc, conditions: [{type: Ready, status: "True", reason: SecretSynced}]}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: made-once, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {refreshPolicy: CreatedOnce}
status: {syncedResourceVersion: 1-abc, conditions: [{type: Ready, status: "True", reason: SecretSynced}]}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: no-secret, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {refreshInterval: 1h}
status: {syncedResourceVersion: 2-abc, conditions: [{type: Ready, status: "True", reason: SecretMissing}]}
---
apiVersion: external-secrets.io/v1
kind: SecretStore
metadata: {name: store, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Ready, status: "True", reason: Valid}]}
---
apiVersion: external-secrets.io/v1
kind: SecretStore
metadata: {name: bad-store, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Ready, status: "False", reason: InvalidProviderConfig}]}
