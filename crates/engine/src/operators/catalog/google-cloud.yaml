# Read: pkg/k8s, pkg/controller/lifecyclehandler and operator/pkg.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: google-cloud
  annotations:
    operator: Config Connector (Google Cloud)
    source: https://github.com/GoogleCloudPlatform/k8s-config-connector
    version: v1.155.1
spec:
  kinds: ["*.*.cnrm.cloud.google.com"]
  # It tries again after UpdateFailed.
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  failedWhen: >-
    self.status.conditions.exists(c, c.type == 'Ready' && c.reason in ['DependencyInvalid', 'ManagementConflict'])
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: google-cloud-operator}
spec:
  kinds: ["*.core.cnrm.cloud.google.com", "*.customize.core.cnrm.cloud.google.com"]
  readyWhen: self.status.healthy
  message: ${self.status.errors.join('; ')}
