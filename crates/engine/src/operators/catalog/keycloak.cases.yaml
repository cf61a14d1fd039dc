apiVersion: k8s.keycloak.org/v2alpha1
kind: Keycloak
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status:
  observedGeneration: 2
  conditions:
    - {type: Ready, status: "True"}
    - {type: HasErrors, status: "False"}
    - {type: RecreateUpdateUsed, status: "Unknown"}
---
apiVersion: k8s.keycloak.org/v2alpha1
kind: Keycloak
metadata: {name: rolling, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "True"}, {type: RollingUpdate, status: "True"}]}
---
apiVersion: k8s.keycloak.org/v2alpha1
kind: Keycloak
metadata: {name: errors, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {observedGeneration: 2, conditions: [{type: Ready, status: "False"}, {type: HasErrors, status: "True"}]}
---
apiVersion: k8s.keycloak.org/v2alpha1
kind: KeycloakRealmImport
metadata: {name: imported, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {conditions: [{type: Done, status: true}]}
---
apiVersion: k8s.keycloak.org/v2alpha1
kind: KeycloakRealmImport
metadata: {name: started, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {conditions: [{type: Done, status: "False"}, {type: Started, status: "True"}]}
