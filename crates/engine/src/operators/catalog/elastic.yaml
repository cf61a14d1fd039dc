# Read: pkg/apis, and the Elasticsearch and common controllers in pkg/controller.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: elasticsearch
  annotations:
    operator: Elastic Cloud on Kubernetes
    source: https://github.com/elastic/cloud-on-k8s
    version: v3.5.0
spec:
  kinds: [Elasticsearch.elasticsearch.k8s.elastic.co]
  # Yellow means that every index is served and a replica is unassigned, which is how a single node stays.
  readyWhen: >-
    self.status.phase == 'Ready'
    && self.status.health in ['green', 'yellow']
    && !self.status.?conditions.orValue([]).exists(c, c.type == 'ReconciliationComplete' && c.status == 'False')
  failedWhen: self.status.phase in ['Invalid', 'Stalled']
  settle: 2s
  pods: {elasticsearch.k8s.elastic.co/cluster-name: "${self.metadata.name}"}
  growOnly: ["spec.nodeSets[*].volumeClaimTemplates[*].spec.resources.requests.storage"]
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: kibana}
spec:
  kinds: [Kibana.kibana.k8s.elastic.co]
  # Green only says that the Deployment is available, which it is throughout a rollout.
  readyWhen: >-
    self.status.health == 'green'
    && self.status.version == self.spec.version
    && self.status.availableNodes == self.status.count
  settle: 2s
  pods: {kibana.k8s.elastic.co/name: "${self.metadata.name}"}
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: apm-server}
spec:
  kinds: [ApmServer.apm.k8s.elastic.co]
  readyWhen: >-
    self.status.health == 'green'
    && self.status.version == self.spec.version
    && self.status.availableNodes == self.status.count
  settle: 2s
  pods: {apm.k8s.elastic.co/name: "${self.metadata.name}"}
