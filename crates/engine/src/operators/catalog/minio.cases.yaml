apiVersion: minio.min.io/v2
kind: Tenant
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
status: {currentState: Initialized, healthStatus: green}
---
apiVersion: minio.min.io/v2
kind: Tenant
metadata: {name: no-quorum, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {currentState: Initialized, healthStatus: red}
---
apiVersion: minio.min.io/v2
kind: Tenant
metadata: {name: starting, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
status: {currentState: Provisioning MinIO Statefulset}
---
apiVersion: minio.min.io/v2
kind: Tenant
metadata: {name: no-credentials, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
status: {currentState: Tenant credentials are not set properly}
