# Mastodon, after https://docs.joinmastodon.org/admin/config/ and its upgrade notes. It needs redis.yaml.
# It has been run only on stand-ins, where no container starts: its settings are not proven against Mastodon itself.
apiVersion: platform-operator.dev/v1alpha1
kind: Blueprint
metadata:
  name: mastodon
spec:
  version: 4.6.3
  schema:
    type: object
    required: [domain, media, smtpServer]
    properties:
      domain:
        type: string
        example: social.example.com
        description: The server's name in the fediverse. It can never change.
      media:
        type: object
        description: An S3 bucket, and a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
        required: [bucket, endpoint, secretName]
        properties:
          bucket: {type: string}
          endpoint: {type: string}
          secretName: {type: string}
      smtpServer: {type: string, example: smtp.example.com}
      webReplicas: {type: integer, minimum: 1, default: 2}
      workers:
        type: object
        description: Sidekiq processes, each with its queues and their weights.
        additionalProperties: {type: array, items: {type: string}}
        default:
          interactive: ["default,8", "mailers,2"]
          federation: ["push,6", "ingress,4", pull, fasp]
  commonLabels:
    app.kubernetes.io/part-of: mastodon
  vars:
    image: ghcr.io/mastodon/mastodon:v${blueprint.version}
    stores:
      DB_HOST: ${db.host}
      DB_PORT: ${db.port}
      DB_NAME: ${db.database}
      DB_USER: ${db.username}
      DB_PASS: ${db.password}
      REDIS_URL: ${redis.url}
    settings:
      RAILS_ENV: production
      LOCAL_DOMAIN: ${params.domain}
      CACHE_REDIS_URL: ${cache.url}
      SECRET_KEY_BASE: ${keys.base}
      ACTIVE_RECORD_ENCRYPTION_PRIMARY_KEY: ${keys.primary}
      ACTIVE_RECORD_ENCRYPTION_DETERMINISTIC_KEY: ${keys.deterministic}
      ACTIVE_RECORD_ENCRYPTION_KEY_DERIVATION_SALT: ${keys.salt}
      VAPID_PRIVATE_KEY: ${keys.vapid}
      VAPID_PUBLIC_KEY: ${keys['vapid.pub']}
      S3_ENABLED: true
      S3_BUCKET: ${params.media.bucket}
      S3_ENDPOINT: ${params.media.endpoint}
      AWS_ACCESS_KEY_ID: ${media.AWS_ACCESS_KEY_ID}
      AWS_SECRET_ACCESS_KEY: ${media.AWS_SECRET_ACCESS_KEY}
      SMTP_SERVER: ${params.smtpServer}
      SMTP_FROM_ADDRESS: notifications@${params.domain}
    env: ${merge(vars.stores, vars.settings)}
    scratch: [{path: /opt/mastodon/tmp, temporary: true}]
  components:
    - name: db
      postgres: {storage: 20Gi, database: mastodon}
    - name: redis
      use: {type: redis, version: 1.0.0}
    # Queues must never be evicted and the cache may be, so each has a server of its own.
    - name: cache
      use: {type: redis, version: 1.0.0, with: {storage: 1Gi, eviction: allkeys-lru}}
    - name: keys
      secret:
        keys:
          base: {format: Hex, length: 128}
          primary: {}
          deterministic: {}
          salt: {}
          vapid: {format: VAPID}
    - name: media
      existing: {apiVersion: v1, kind: Secret, name: "${params.media.secretName}"}

    # These migrations are safe while the last release still serves.
    - name: migrate
      job:
        image: ${vars.image}
        command: [bundle, exec, rails, db:prepare]
        env: "${merge(vars.env, {'SKIP_POST_DEPLOYMENT_MIGRATIONS': true})}"
        runKey: ${blueprint.version}
    - name: web
      dependsOn: [migrate]
      app:
        image: ${vars.image}
        command: [bundle, exec, puma, -C, config/puma.rb]
        replicas: ${params.webReplicas}
        port: 3000
        healthPath: /health
        probes:
          startup: {httpGet: {path: /health, port: 3000}, periodSeconds: 5, failureThreshold: 60}
          liveness: {tcpSocket: {port: 3000}}
        volumes: ${vars.scratch}
        env: ${vars.env}
        ingress: {host: "${params.domain}"}
    - name: streaming
      dependsOn: [migrate]
      app:
        image: ghcr.io/mastodon/mastodon-streaming:v${blueprint.version}
        command: [node, ./streaming/index.js]
        port: 4000
        healthPath: /api/v1/streaming/health
        env: "${merge(vars.stores, {'NODE_ENV': 'production', 'BIND': '0.0.0.0'})}"
        ingress: {host: "${params.domain}", path: /api/v1/streaming}
    - name: worker
      dependsOn: [migrate]
      forEach: params.workers
      app:
        image: ${vars.image}
        command: "${['bundle', 'exec', 'sidekiq', '-c', '25'] + each.value.map(queue, ['-q', queue]).flatten()}"
        volumes: ${vars.scratch}
        env: "${merge(vars.env, {'DB_POOL': 25})}"
    # Two of these would enqueue every periodic task twice.
    - name: scheduler
      dependsOn: [migrate]
      app:
        image: ${vars.image}
        command: [bundle, exec, sidekiq, -c, 5, -q, scheduler]
        strategy: Recreate
        env: ${vars.env}
    # These drop what the last release needs, so they wait until none of its pods is left.
    - name: finish
      dependsOn: [web, streaming, worker, scheduler]
      job:
        image: ${vars.image}
        command: [bundle, exec, rails, db:migrate]
        env: ${vars.env}
        runKey: ${blueprint.version}
        irreversible: true
    - name: remove-media
      dependsOn: [finish]
      job:
        image: ${vars.image}
        command: [bin/tootctl, media, remove]
        env: ${vars.env}
        schedule: "0 3 * * 0"
  outputs:
    url: https://${params.domain}
---
apiVersion: platform-operator.dev/v1alpha1
kind: Platform
metadata:
  name: social
spec:
  unverified: Wait
  blueprint: {name: mastodon}
  parameters:
    domain: social.example.com
    smtpServer: smtp.example.com
    media: {bucket: social, endpoint: "https://s3.example.com", secretName: social-media}
