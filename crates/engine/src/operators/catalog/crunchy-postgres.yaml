# Read: pkg/apis, internal/controller/postgrescluster and internal/naming.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: crunchy-postgres
  annotations:
    operator: PGO (Crunchy Data)
    source: https://github.com/CrunchyData/postgres-operator
    version: v6.0.3
spec:
  kinds: [PostgresCluster.postgres-operator.crunchydata.com]
  # It has no Ready condition, so each set of instances is compared with its spec.
  readyWhen: >-
    size(self.status.instances) == size(self.spec.instances)
    && self.spec.instances.all(want, self.status.instances.exists(have, want.?name.orValue('') in ['', have.name]
    && have.?readyReplicas.orValue(0) == want.replicas && have.?updatedReplicas.orValue(0) == want.replicas))
    && !self.status.?conditions.orValue([]).exists(c, c.type in ['Progressing', 'ProxyAvailable']
    && c.status == 'False')
    && !self.status.?conditions.orValue([]).exists(c, c.type == 'PersistentVolumeResizing' && c.status == 'True')
  settle: 2s
  pods: {postgres-operator.crunchydata.com/cluster: "${self.metadata.name}"}
  growOnly:
    - "spec.instances[*].dataVolumeClaimSpec.resources.requests.storage"
    - "spec.instances[*].walVolumeClaimSpec.resources.requests.storage"
