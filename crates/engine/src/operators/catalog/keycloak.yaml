# Read: the status classes and the constants in operator/src/main/java.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: keycloak
  annotations:
    operator: Keycloak Operator
    source: https://github.com/keycloak/keycloak
    version: "091ec956"
spec:
  kinds: [Keycloak.k8s.keycloak.org]
  # Early releases write a condition's status as a boolean.
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'Ready' && c.status in ['True', true])
    && !self.status.conditions.exists(c, c.type in ['HasErrors', 'RollingUpdate'] && c.status in ['True', true])
  settle: 2s
  pods: {app.kubernetes.io/instance: "${self.metadata.name}", app.kubernetes.io/managed-by: keycloak-operator}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: keycloak-imports}
spec:
  kinds: [KeycloakRealmImport.k8s.keycloak.org]
  readyWhen: self.status.conditions.exists(c, c.type == 'Done' && c.status in ['True', true])
