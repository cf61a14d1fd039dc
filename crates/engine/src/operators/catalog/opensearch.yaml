# Read: api/v1, controllers and pkg/reconcilers.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: opensearch
  annotations:
    operator: OpenSearch Operator
    source: https://github.com/opensearch-project/opensearch-k8s-operator
    version: v2.8.0
spec:
  kinds: [OpenSearchCluster.opensearch.opster.io]
  # The phase is RUNNING from the first reconcile on, before any pod is.
  readyWhen: >-
    self.status.initialized
    && self.status.health in ['green', 'yellow']
    && self.status.version == self.spec.general.version
    && !self.status.?componentsStatus.orValue([]).exists(c, c.?status.orValue('')
    in ['InProgress', 'Waiting', 'Excluded', 'Drained'])
  settle: 2s
  pods: {opster.io/opensearch-cluster: "${self.metadata.name}"}
  growOnly: ["spec.nodePools[*].diskSize"]
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: opensearch-objects}
spec:
  kinds:
    - OpensearchActionGroup.opensearch.opster.io
    - OpensearchComponentTemplate.opensearch.opster.io
    - OpensearchIndexTemplate.opensearch.opster.io
    - OpenSearchISMPolicy.opensearch.opster.io
    - OpensearchRole.opensearch.opster.io
    - OpensearchSnapshotPolicy.opensearch.opster.io
    - OpensearchTenant.opensearch.opster.io
    - OpensearchUser.opensearch.opster.io
    - OpensearchUserRoleBinding.opensearch.opster.io
  # IGNORED means that OpenSearch had an object of that name already, so the spec has no effect.
  readyWhen: self.status.state == 'CREATED'
  failedWhen: self.status.state == 'IGNORED'
