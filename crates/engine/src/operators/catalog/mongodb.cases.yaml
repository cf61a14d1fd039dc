apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata: {name: running, generation: 2, annotations: {platform-operator.dev/expect: Ready}}
spec: {members: 3, version: 8.0.4}
status: {phase: Running, version: 8.0.4, currentMongoDBMembers: 3}
---
apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata: {name: upgraded, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {members: 3, version: 8.0.4}
status: {phase: Running, version: 7.0.15, currentMongoDBMembers: 3}
---
apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata: {name: pending, generation: 2, annotations: {platform-operator.dev/expect: Progressing}}
spec: {members: 3, version: 8.0.4}
status: {phase: Pending, currentMongoDBMembers: 0}
---
apiVersion: mongodbcommunity.mongodb.com/v1
kind: MongoDBCommunity
metadata: {name: failed, generation: 2, annotations: {platform-operator.dev/expect: Failed}}
spec: {members: 3, version: 8.0.4}
status: {phase: Failed, message: the password Secret is missing}
