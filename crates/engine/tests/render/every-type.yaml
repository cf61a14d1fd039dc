# Uses every component type and most of their fields. every-type.json is what it renders to.
apiVersion: platform-operator.dev/v1alpha1
kind: Platform
metadata: {name: acme, namespace: customers}
spec:
  serviceAccountName: deployer
  parameters: {queues: [mail, sms], tag: "1.4.0"}
  commonLabels: {team: sales}
  commonAnnotations: {note: hello}
  imagePullSecrets: [{name: pull}]
  imageMirrors: {registry.example.com: mirror.example.com/shop}
  podDefaults:
    nodeSelector: {pool: shop}
    tolerations: [{key: shop, operator: Exists}]
  outputs: {url: "${api.url}"}
  components:
    - name: operators
      operator: {kinds: [Cluster.postgresql.cnpg.io], olm: {package: cloudnative-pg, channel: stable-v1, source: catalog}}
    - name: db
      postgres:
        instances: 3
        storage: 10Gi
        version: 17
        config: {max_connections: 200}
        configChange: Restart
        databases: [{name: reports}]
        pooler: {instances: 2}
        backup: {schedule: "0 0 3 * * *", objectStore: store}
    - name: events
      kafka:
        brokers: 3
        storage: 20Gi
        topics: [{name: Orders_v1.DLQ, partitions: 6}]
        users: [{name: api, produce: [Orders_v1.DLQ], consume: [Orders_v1.DLQ]}]
    - name: keys
      secret: {keys: {session: {length: 32}}}
    - name: licence
      existing: {apiVersion: v1, kind: Secret, name: licence}
    - name: cache
      helm: {chart: valkey, repository: "https://charts.example.com", version: 1.2.3, values: {replicas: 1}}
    - name: settings
      resource: {apiVersion: v1, kind: ConfigMap, data: {cache: "${cache.releaseName}"}}
    - name: migrate
      job:
        image: registry.example.com/shop:${params.tag}
        command: [shop, migrate]
        env: {DATABASE_URL: "${db.uri}"}
        backupFirst: [db]
    - name: api
      dependsOn: [migrate]
      app:
        image: registry.example.com/shop:${params.tag}
        port: 8080
        healthPath: /healthz
        autoscale: {min: 2, max: 5}
        ingress: {host: acme.example.com, tlsSecretName: acme-tls}
        resources: {requests: {cpu: 100m, memory: 128Mi}}
        env:
          DSN: host=${db.poolerHost} password=${db.password}
          LICENCE: ${licence.key}
          SESSION_KEY: ${keys.session}
          KAFKA_JAAS: ${events.users.api.jaasConfig}
        files:
          /etc/kafka/ca.crt: ${events.caCert}
          /etc/shop/banner: Welcome to ${platform.name}
      overrides:
        deployment: {spec: {template: {spec: {containers: [{name: main, workingDir: /srv}]}}}}
    - name: worker
      forEach: params.queues
      app: {image: "registry.example.com/shop:${params.tag}", args: [worker, "${each}"]}
