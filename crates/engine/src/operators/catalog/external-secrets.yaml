# Read: apis/externalsecrets/v1 and pkg/controllers.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: external-secrets
  annotations:
    operator: External Secrets Operator
    source: https://github.com/external-secrets/external-secrets
    version: v2.9.0
spec:
  kinds: [ExternalSecret.external-secrets.io]
  # Ready is also true when there is no Secret. The version that was synced starts with its generation, and stays
  # behind for good under the policy CreatedOnce.
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.reason.endsWith('Synced'))
    && (self.spec.?refreshPolicy.orValue('') == 'CreatedOnce' || self.spec.?refreshInterval.orValue('') in ['0', '0s']
    || self.status.syncedResourceVersion.startsWith(string(self.metadata.generation) + '-'))
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: external-secrets-stores}
spec:
  kinds:
    - ClusterExternalSecret.external-secrets.io
    - ClusterSecretStore.external-secrets.io
    - PushSecret.external-secrets.io
    - SecretStore.external-secrets.io
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
