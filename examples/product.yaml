# A whole product: PostgreSQL with backups, Kafka, a cache, a migration, three services and TLS.
# It needs CloudNativePG with its Barman Cloud plugin, Strimzi and cert-manager.
apiVersion: platform-operator.dev/v1alpha1
kind: Blueprint
metadata:
  name: store
spec:
  version: 1.4.0
  upgradeFrom: ">=1.3.0"
  api: {group: example.com, kind: Store}
  schema:
    type: object
    required: [host]
    properties:
      host:
        type: string
        description: The public host name.
        pattern: '^[a-z0-9.-]+$'
      tier:
        type: string
        enum: [small, large]
        default: small
      issuer:
        type: string
        description: The cert-manager ClusterIssuer.
        default: letsencrypt
      backups:
        type: object
        default: {}
        properties:
          bucket: {type: string, default: "s3://store-backups"}
          days: {type: integer, minimum: 1, default: 30}
  rollout:
    waves:
      - {name: canary, selector: {matchLabels: {ring: canary}}, maxConcurrent: 1, soak: 30m}
      - {name: everyone, maxConcurrent: 10%}
    onFailure: Rollback
  outputs:
    url: https://${params.host}
    certificateExpires: ${cert.status.notAfter}
  components:
    - name: credentials
      existing: {apiVersion: v1, kind: Secret, name: backup-credentials}
    - name: archive
      resource:
        apiVersion: barmancloud.cnpg.io/v1
        kind: ObjectStore
        spec:
          retentionPolicy: ${params.backups.days}d
          configuration:
            destinationPath: ${params.backups.bucket}/${platform.namespace}
            s3Credentials:
              accessKeyId: {name: "${credentials.metadata.name}", key: id}
              secretAccessKey: {name: "${credentials.metadata.name}", key: key}
      # An ObjectStore has no status until a backup has used it.
      readyWhen: "true"
    - name: db
      dependsOn: [archive]
      postgres:
        instances: "${params.tier == 'large' ? 3 : 2}"
        storage: "${params.tier == 'large' ? '100Gi' : '5Gi'}"
        backup: {schedule: "0 2 * * *", objectStore: "${platform.name}-archive"}
    - name: events
      kafka:
        brokers: "${params.tier == 'large' ? 3 : 1}"
        # The controllers cannot change later, so they do not depend on the tier.
        controllers: 1
        storage: 5Gi
        topics:
          - {name: orders, partitions: 3}
        users:
          - {name: api, produce: [orders]}
          - {name: worker, consume: [orders]}
    - name: keys
      secret:
        keys: {cache: {length: 32}, session: {length: 64}}
    - name: cache
      app:
        image: valkey/valkey:8.1
        command: [sh, -c, 'exec valkey-server --save "" --requirepass "$PASSWORD"']
        port: 6379
        env:
          PASSWORD: ${keys.cache}
    - name: cert
      resource:
        apiVersion: cert-manager.io/v1
        kind: Certificate
        spec:
          secretName: ${platform.name}-tls
          dnsNames: ["${params.host}"]
          issuerRef: {kind: ClusterIssuer, name: "${params.issuer}"}
    - name: migrate
      job:
        image: registry.example.com/shop:1.4.0
        command: [shop, migrate]
        # Once per release: going back does not run the old migration against the new schema.
        runKey: 1.4.0
        backupFirst: [db]
        env:
          DATABASE_URL: ${db.uri}
    - name: api
      dependsOn: [migrate]
      app:
        image: registry.example.com/shop:1.4.0
        replicas: "${params.tier == 'large' ? 4 : 2}"
        port: 8080
        healthPath: /healthz
        env:
          DATABASE_URL: ${db.uri}
          CACHE_URL: redis://:${keys.cache}@${cache.host}:${cache.port}
          KAFKA_BROKERS: ${events.bootstrapServers}
          KAFKA_JAAS: ${events.users.api.jaasConfig}
        files:
          /etc/kafka/ca.crt: ${events.caCert}
    - name: worker
      dependsOn: [migrate]
      app:
        image: registry.example.com/shop:1.4.0
        args: [worker]
        env:
          DATABASE_URL: ${db.uri}
          KAFKA_BROKERS: ${events.bootstrapServers}
          KAFKA_JAAS: ${events.users.worker.jaasConfig}
          KAFKA_GROUP: ${events.users.worker.group}
        files:
          /etc/kafka/ca.crt: ${events.caCert}
    - name: web
      app:
        image: registry.example.com/shop-web:1.4.0
        port: 3000
        env:
          API_URL: ${api.url}
          SESSION_KEY: ${keys.session}
        ingress:
          host: ${params.host}
          tlsSecretName: ${cert.spec.secretName}
