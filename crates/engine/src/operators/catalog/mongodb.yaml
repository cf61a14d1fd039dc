# Read: api/v1 and controllers.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: mongodb
  annotations:
    operator: MongoDB Community Operator
    source: https://github.com/mongodb/mongodb-kubernetes-operator
    version: v0.13.0
spec:
  kinds: [MongoDBCommunity.mongodbcommunity.mongodb.com]
  # It reports no generation, so the version and the members are compared with the spec.
  readyWhen: >-
    self.status.phase == 'Running'
    && self.status.version == self.spec.version
    && self.status.currentMongoDBMembers == self.spec.members
  failedWhen: self.status.phase == 'Failed'
  settle: 2s
  pods: {app: "${self.metadata.name}-svc"}
