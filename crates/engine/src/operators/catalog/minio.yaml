# Read: pkg/apis/minio.min.io/v2 and pkg/controller.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: minio
  annotations:
    operator: MinIO Operator
    source: https://github.com/minio/operator
    version: v7.1.1
spec:
  kinds: [Tenant.minio.min.io]
  readyWhen: self.status.currentState == 'Initialized' && self.status.?healthStatus.orValue('') != 'red'
  failedWhen: >-
    self.status.currentState in ['Statefulset not controlled by operator', 'Pool Decommissioning Not Allowed',
    'Another MinIO Tenant already exists in the namespace', 'Tenant credentials are not set properly']
  message: ${self.status.currentState}
  settle: 2s
  pods: {v1.min.io/tenant: "${self.metadata.name}"}
  growOnly: ["spec.pools[*].volumeClaimTemplate.spec.resources.requests.storage"]
  immutable: ["spec.pools[*].servers"]
