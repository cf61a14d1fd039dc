apiVersion: storage.azure.com/v1api20230101
kind: StorageAccount
metadata: {name: succeeded, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Ready, status: "True", observedGeneration: 2}]}
---
apiVersion: storage.azure.com/v1api20230101
kind: StorageAccount
metadata: {name: no-owner, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status:
  conditions: [{type: Ready, status: "False", observedGeneration: 2, severity: Warning, reason: WaitingForOwner}]
---
apiVersion: storage.azure.com/v1api20230101
kind: StorageAccount
metadata: {name: refused, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {conditions: [{type: Ready, status: "False", observedGeneration: 2, severity: Error}]}
