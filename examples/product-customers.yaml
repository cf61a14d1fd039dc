# Two customers of product.yaml. The first takes over from shop.yaml, and keeps its database and Kafka.
apiVersion: platform-operator.dev/v1alpha1
kind: Platform
metadata:
  name: acme
  labels: {ring: canary}
spec:
  unverified: Wait
  blueprint: {name: store}
  parameters: {host: acme.example.com}
---
apiVersion: platform-operator.dev/v1alpha1
kind: Platform
metadata:
  name: globex
spec:
  unverified: Wait
  blueprint: {name: store}
  parameters:
    host: shop.globex.example
    backups: {days: 90}
  patches:
    - component: worker
      patch: {app: {replicas: 3}}
  components:
    - name: reports
      dependsOn: [migrate]
      app:
        image: registry.example.com/reports:2.0.0
        env:
          DATABASE_URL: ${db.uri}
