# Self-hosted Sentry, after the services that https://github.com/getsentry/self-hosted lists for 26.8. It needs redis.yaml.
# It has been run only on stand-ins, where no container starts: its settings are not proven against Sentry itself.
# It leaves out mail, Launchpad, the uptime checker and the object store, so files are kept in a shared claim.
apiVersion: platform-operator.dev/v1alpha1
kind: ComponentType
metadata:
  name: clickhouse-1.0.0
spec:
  type: clickhouse
  version: 1.0.0
  schema:
    type: object
    properties:
      storage: {type: string, default: 30Gi}
  components:
    - name: auth
      secret:
        keys: {password: {}}
    - name: server
      app:
        image: altinity/clickhouse-server:25.3.6.10034.altinitystable
        ports: [{name: native, port: 9000}, {name: http, port: 8123}]
        probes:
          readiness: {httpGet: {path: /ping, port: http}}
        securityContext: {runAsUser: 101, runAsGroup: 101, fsGroup: 101}
        volumes: [{path: /var/lib/clickhouse, size: "${params.storage}"}]
        env: {CLICKHOUSE_SKIP_USER_SETUP: 1}
        files:
          /etc/clickhouse-server/users.d/password.xml: |
            <clickhouse><users><default><password>${auth.password}</password></default></users></clickhouse>
          /etc/clickhouse-server/config.d/memory.xml: |
            <clickhouse><max_server_memory_usage_to_ram_ratio>0.3</max_server_memory_usage_to_ram_ratio></clickhouse>
  outputs:
    env:
      CLICKHOUSE_HOST: ${server.host}
      CLICKHOUSE_PORT: ${server.ports.native}
      CLICKHOUSE_HTTP_PORT: ${server.ports.http}
      CLICKHOUSE_PASSWORD: ${auth.password}
---
# Sentry's and Snuba's consumers have no port. Each touches a file while it works, and is restarted when it stops.
apiVersion: platform-operator.dev/v1alpha1
kind: ComponentType
metadata:
  name: sentry-consumer-1.0.0
spec:
  type: sentry-consumer
  version: 1.0.0
  schema:
    type: object
    required: [pod, args]
    properties:
      pod:
        type: object
        description: The image, env, files and volumes.
        x-kubernetes-preserve-unknown-fields: true
      args: {type: array, items: {type: string}}
      healthFlag: {type: string, default: --health-check-file}
      offset: {type: string, enum: [earliest, latest], default: latest}
  vars:
    common: ["--auto-offset-reset=${params.offset}", --no-strict-offset-reset, "${params.healthFlag}", /tmp/health.txt]
  components:
    - name: consumer
      app:
        image: ${params.pod.image}
        args: ${params.args + vars.common}
        env: ${params.pod.env}
        files: ${params.pod.files}
        volumes: ${params.pod.?volumes}
        probes:
          liveness: {exec: {command: [rm, /tmp/health.txt]}, initialDelaySeconds: 600, periodSeconds: 60}
---
apiVersion: platform-operator.dev/v1alpha1
kind: Blueprint
metadata:
  name: sentry
spec:
  version: 26.8.0
  schema:
    type: object
    required: [host, filesClaim]
    properties:
      host: {type: string, example: sentry.example.com}
      filesClaim: {type: string, description: A ReadWriteMany claim for attachments and debug files.}
      retentionDays: {type: integer, minimum: 1, default: 90}
  commonLabels:
    app.kubernetes.io/part-of: sentry
  vars:
    kafka:
      bootstrap.servers: ${events.bootstrapServers}
      security.protocol: ${events.securityProtocol}
      sasl.mechanism: ${events.saslMechanism}
      sasl.username: ${events.users.sentry.username}
      ssl.ca.location: /etc/kafka/ca.crt
      message.max.bytes: 50000000
    sentry:
      image: ghcr.io/getsentry/sentry:${blueprint.version}
      volumes: [{path: /data, claim: "${params.filesClaim}"}]
      env:
        SENTRY_CONF: /etc/sentry
        SNUBA: ${snuba.url}
        VROOM: ${vroom.url}
      files:
        /etc/kafka/ca.crt: ${events.caCert}
        /etc/sentry/sentry.conf.py: ${config['sentry.conf.py']}
        /etc/sentry/config.yml: ${config['config.yml']}
    snuba:
      image: ghcr.io/getsentry/snuba:${blueprint.version}
      env: ${merge(vars.snubaEnv, clickhouse.env)}
      files:
        /etc/kafka/ca.crt: ${events.caCert}
    snubaEnv:
      SNUBA_SETTINGS: self_hosted
      SENTRY_EVENT_RETENTION_DAYS: ${params.retentionDays}
      REDIS_HOST: ${redis.host}
      REDIS_PASSWORD: ${redis.password}
      DEFAULT_BROKERS: ${events.bootstrapServers}
      KAFKA_SECURITY_PROTOCOL: ${events.securityProtocol}
      KAFKA_SASL_MECHANISM: ${events.saslMechanism}
      KAFKA_SASL_USERNAME: ${events.users.snuba.username}
      KAFKA_SASL_PASSWORD: ${events.users.snuba.password}
      KAFKA_SSL_CA_PATH: /etc/kafka/ca.crt
    topics:
      [
        ingest-events, ingest-attachments, ingest-transactions, ingest-metrics, ingest-performance-metrics,
        ingest-occurrences, ingest-monitors, ingest-feedback-events, ingest-replay-recordings, ingest-replay-events,
        ingest-spans, buffered-segments, events, transactions, generic-events, group-attributes, outcomes,
        outcomes-billing, event-replacements, snuba-items, snuba-metrics, snuba-generic-metrics, snuba-commit-log,
        snuba-transactions-commit-log, snuba-generic-events-commit-log, profiles, processed-profiles,
        profiles-call-tree, snuba-profile-chunks, monitors-clock-tick, monitors-clock-tasks, uptime-results,
        taskworker, taskworker-dlq, events-subscription-results, transactions-subscription-results,
      ]
  components:
    - name: db
      postgres: {storage: 30Gi, database: sentry, pooler: {mode: transaction}}
    - name: events
      kafka:
        storage: 30Gi
        config: {message.max.bytes: 50000000, log.retention.hours: 3}
        topics: "${vars.topics.map(name, {'name': name})}"
        # Both migrations create the topics that are missing here, and the consumers' groups have fixed names.
        users:
          - {name: sentry, produce: ["*"], consume: ["*"], create: ["*"], groups: ["*"]}
          - {name: snuba, produce: ["*"], consume: ["*"], create: ["*"], groups: ["*"]}
          - {name: relay, produce: ["*"]}
    - name: redis
      use: {type: redis, version: 1.0.0, with: {eviction: volatile-lru}}
    - name: clickhouse
      use: {type: clickhouse, version: 1.0.0}
    - name: memcached
      app: {image: "memcached:1.6-alpine", port: 11211}
    - name: symbolicator
      app:
        image: ghcr.io/getsentry/symbolicator:${blueprint.version}
        args: [run, -c, /etc/symbolicator/config.yml]
        port: 3021
        healthPath: /healthcheck
        volumes: [{path: /data, temporary: true}]
        files:
          /etc/symbolicator/config.yml: "${yaml.encode({'bind': '0.0.0.0:3021', 'cache_dir': '/data'})}"
    - name: config
      secret:
        keys:
          system: {length: 50}
        templates:
          config.yml: |
            system.secret-key: ${self.system}
            system.url-prefix: https://${params.host}
            filestore.backend: filesystem
            filestore.options: {location: /data/files}
            symbolicator.enabled: true
            symbolicator.options: {url: "${symbolicator.url}"}
          sentry.conf.py: |
            from sentry.conf.server import *

            DATABASES = {"default": {
                "ENGINE": "sentry.db.postgres", "HOST": "${db.poolerHost}", "NAME": "${db.database}",
                "USER": "${db.username}", "PASSWORD": "${db.password}",
            }}
            kafka = ${json.encode(vars.kafka)}
            kafka["sasl.password"] = "${events.users.sentry.password}"
            KAFKA_CLUSTERS["default"] = kafka
            SENTRY_EVENTSTREAM = "sentry.eventstream.kafka.KafkaEventStream"
            SENTRY_EVENTSTREAM_OPTIONS = {"producer_configuration": kafka}
            redis = {"host": "${redis.host}", "port": ${redis.port}, "password": "${redis.password}"}
            SENTRY_OPTIONS["redis.clusters"] = {"default": {"hosts": {0: redis}}}
            SENTRY_OPTIONS["system.event-retention-days"] = ${params.retentionDays}
            CACHES = {"default": {
                "BACKEND": "sentry.cache.backends.reconnectingmemcache.ReconnectingMemcache",
                "LOCATION": ["${memcached.host}:${memcached.port}"],
            }}
            SENTRY_CACHE = "sentry.cache.redis.RedisCache"
            SENTRY_BUFFER = "sentry.buffer.redis.RedisBuffer"
            SENTRY_QUOTAS = "sentry.quotas.redis.RedisQuota"
            SENTRY_RATELIMITER = "sentry.ratelimits.redis.RedisRateLimiter"
            SENTRY_DIGESTS = "sentry.digests.backends.redis.RedisBackend"
            SENTRY_TSDB = "sentry.tsdb.redissnuba.RedisSnubaTSDB"
            SENTRY_SEARCH = "sentry.search.snuba.EventsDatasetSnubaSearchBackend"
            SENTRY_SINGLE_ORGANIZATION = True
            SENTRY_WEB_HOST, SENTRY_WEB_PORT = "0.0.0.0", 9000
            # Relay registers from the pods' network.
            INTERNAL_SYSTEM_IPS = ("10.0.0.0/8",)

    - name: snuba-migrate
      job:
        image: ${vars.snuba.image}
        args: [bootstrap, --force]
        env: ${vars.snuba.env}
        files: ${vars.snuba.files}
        runKey: ${blueprint.version}
        irreversible: true
    - name: snuba
      dependsOn: [snuba-migrate]
      app: "${merge(vars.snuba, {'port': 1218, 'healthPath': '/health'})}"
    - name: store
      dependsOn: [snuba-migrate]
      forEach:
        - {name: errors, storage: errors, group: snuba-consumers}
        - {name: outcomes, storage: outcomes_raw, group: snuba-consumers}
        - {name: group-attributes, storage: group_attributes, group: snuba-group-attributes-consumers}
        - {name: transactions, storage: transactions, group: transactions_group}
        - {name: replays, storage: replays, group: snuba-consumers}
        - {name: issues, storage: search_issues, group: generic_events_group}
        - {name: metrics, storage: metrics_raw, group: snuba-metrics-consumers}
        - {name: counters, storage: generic_metrics_counters_raw, group: snuba-gen-metrics-counters-consumers}
        - {name: profiles, storage: profiles, group: snuba-consumers}
        - {name: functions, storage: functions_raw, group: snuba-consumers}
        - {name: profile-chunks, storage: profile_chunks, group: snuba-consumers}
        - {name: billing, storage: outcomes_raw, group: snuba-consumers, more: [--raw-events-topic=outcomes-billing]}
        - {name: eap-items, storage: eap_items, group: eap_items_group, more: [--use-rust-processor]}
      use:
        type: sentry-consumer
        version: 1.0.0
        with:
          pod: ${vars.snuba}
          args: "${['rust-consumer', '--storage', each.storage, '--consumer-group', each.group] + each.?more.orValue([])}"
    - name: replacer
      dependsOn: [snuba-migrate]
      use: {type: sentry-consumer, version: 1.0.0, with: {pod: "${vars.snuba}", args: [replacer, --storage, errors]}}
    - name: alerts
      dependsOn: [snuba-migrate]
      forEach:
        - {name: events, dataset: events, entity: events, follows: snuba-consumers}
        - {name: transactions, dataset: transactions, entity: transactions, follows: transactions_group}
        - {name: eap-items, dataset: events_analytics_platform, entity: eap_items, follows: eap_items_group}
      use:
        type: sentry-consumer
        version: 1.0.0
        with:
          pod: ${vars.snuba}
          args:
            - subscriptions-scheduler-executor
            - --dataset=${each.dataset}
            - --entity=${each.entity}
            - --consumer-group=snuba-${each.name}-subscriptions-consumers
            - --followed-consumer-group=${each.follows}
            - --schedule-ttl=60
    - name: vroom
      app:
        image: ghcr.io/getsentry/vroom:${blueprint.version}
        port: 8085
        healthPath: /health
        volumes: ${vars.sentry.volumes}
        env:
          SENTRY_SNUBA_HOST: ${snuba.url}
          SENTRY_BUCKET_PROFILES: file:///data/profiles
          SENTRY_KAFKA_BROKERS_PROFILING: ${events.bootstrapServers}
          SENTRY_KAFKA_BROKERS_OCCURRENCES: ${events.bootstrapServers}
          SENTRY_KAFKA_SASL_MECHANISM: ${events.saslMechanism}
          SENTRY_KAFKA_SASL_USERNAME: ${events.users.sentry.username}
          SENTRY_KAFKA_SASL_PASSWORD: ${events.users.sentry.password}
          SENTRY_KAFKA_SSL_CA_PATH: /etc/kafka/ca.crt
        files: ${vars.snuba.files}

    - name: migrate
      job:
        image: ${vars.sentry.image}
        args: [upgrade, --noinput, --create-kafka-topics]
        env: ${vars.sentry.env}
        files: ${vars.sentry.files}
        runKey: ${blueprint.version}
        irreversible: true
    - name: web
      dependsOn: [migrate]
      app: "${merge(vars.sentry, {'args': ['run', 'web'], 'port': 9000, 'healthPath': '/_health/'})}"
    - name: consume
      dependsOn: [migrate]
      forEach:
        ingest-events: ingest-consumer
        ingest-attachments: ingest-consumer
        ingest-transactions: ingest-consumer
        ingest-metrics: metrics-consumer
        ingest-generic-metrics: generic-metrics-consumer
        ingest-occurrences: ingest-occurrences
        ingest-monitors: ingest-monitors
        ingest-feedback-events: ingest-feedback
        process-spans: process-spans
        process-segments: process-segments
        monitors-clock-tick: monitors-clock-tick
        monitors-clock-tasks: monitors-clock-tasks
        uptime-results: uptime-results
      use:
        type: sentry-consumer
        version: 1.0.0
        with:
          pod: ${vars.sentry}
          args: [run, consumer, "${each.key}", "--consumer-group=${each.value}"]
          healthFlag: --healthcheck-file-path
          offset: earliest
    - name: forward
      dependsOn: [migrate]
      forEach:
        - {name: errors, log: snuba-commit-log, follows: snuba-consumers}
        - {name: transactions, log: snuba-transactions-commit-log, follows: transactions_group}
        - {name: issue-platform, log: snuba-generic-events-commit-log, follows: generic_events_group}
      use:
        type: sentry-consumer
        version: 1.0.0
        with:
          pod: ${vars.sentry}
          args:
            - run
            - consumer
            - post-process-forwarder-${each.name}
            - --consumer-group=post-process-forwarder
            - --synchronize-commit-log-topic=${each.log}
            - --synchronize-commit-group=${each.follows}
          healthFlag: --healthcheck-file-path
          offset: earliest
    - name: taskbroker
      app:
        image: ghcr.io/getsentry/taskbroker:${blueprint.version}
        port: 50051
        securityContext: {fsGroup: 1000}
        volumes: [{path: /opt/sqlite, size: 2Gi}]
        env:
          TASKBROKER_DB_PATH: /opt/sqlite/activations.sqlite
          TASKBROKER_KAFKA_CLUSTERS__DEFAULT__ADDRESS: ${events.bootstrapServers}
          TASKBROKER_KAFKA_CLUSTERS__DEFAULT__SECURITY_PROTOCOL: ${events.securityProtocol}
          TASKBROKER_KAFKA_CLUSTERS__DEFAULT__SASL_MECHANISM: ${events.saslMechanism}
          TASKBROKER_KAFKA_CLUSTERS__DEFAULT__SASL_USERNAME: ${events.users.sentry.username}
          TASKBROKER_KAFKA_CLUSTERS__DEFAULT__SASL_PASSWORD: ${events.users.sentry.password}
          TASKBROKER_KAFKA_CLUSTERS__DEFAULT__SSL_CA_LOCATION: /etc/kafka/ca.crt
        files: ${vars.snuba.files}
    - name: taskworker
      dependsOn: [migrate]
      app: "${merge(vars.sentry, {'args': ['run', 'taskworker', '--rpc-host=' + taskbroker.host + ':50051']})}"
    - name: scheduler
      dependsOn: [migrate]
      app: "${merge(vars.sentry, {'args': ['run', 'taskworker-scheduler'], 'strategy': 'Recreate'})}"
    - name: cleanup
      dependsOn: [migrate]
      job: "${merge(vars.sentry, {'args': ['cleanup', '--days', params.retentionDays], 'schedule': '0 0 * * *'})}"
    - name: relay
      app:
        image: ghcr.io/getsentry/relay:${blueprint.version}
        port: 3000
        healthPath: /api/relay/healthcheck/ready/
        volumes: [{path: /work/.relay, temporary: true}]
        init: [{name: credentials, args: [credentials, generate]}]
        files:
          /etc/kafka/ca.crt: ${events.caCert}
          /work/.relay/config.yml: |
            relay: {upstream: "${web.url}/", host: 0.0.0.0, port: 3000}
            processing:
              enabled: true
              redis: "${redis.url}"
              kafka_config:
                - {name: bootstrap.servers, value: "${events.bootstrapServers}"}
                - {name: security.protocol, value: ${events.securityProtocol}}
                - {name: sasl.mechanism, value: ${events.saslMechanism}}
                - {name: sasl.username, value: ${events.users.relay.username}}
                - {name: sasl.password, value: ${events.users.relay.password}}
                - {name: ssl.ca.location, value: /etc/kafka/ca.crt}
    # An Ingress cannot tell the SDKs' paths from the web app's, since those differ by a pattern.
    - name: proxy
      app:
        image: nginx:1.31-alpine
        port: 80
        ingress: {host: "${params.host}"}
        files:
          /etc/nginx/conf.d/default.conf: |
            server {
              client_max_body_size 100m;
              proxy_set_header Host $host;
              location ~ ^/api/(store|0/relays|[1-9][0-9]*)/ { proxy_pass ${relay.url}; }
              location / { proxy_pass ${web.url}; }
            }
  outputs:
    url: https://${params.host}
---
apiVersion: platform-operator.dev/v1alpha1
kind: Platform
metadata:
  name: errors
spec:
  unverified: Wait
  blueprint: {name: sentry}
  parameters: {host: sentry.example.com, filesClaim: errors-files}
