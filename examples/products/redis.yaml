# Redis with a password and a volume. Mastodon and Sentry both use it.
apiVersion: platform-operator.dev/v1alpha1
kind: ComponentType
metadata:
  name: redis-1.0.0
spec:
  type: redis
  version: 1.0.0
  schema:
    type: object
    properties:
      storage: {type: string, default: 2Gi, description: The size of its volume.}
      eviction:
        type: string
        enum: [noeviction, volatile-lru, allkeys-lru]
        default: noeviction
        description: What it drops when its memory is full.
      rotate: {type: string, default: "", description: Each new value gives it a new password.}
  components:
    - name: auth
      secret:
        keys: {password: {length: 48, format: Hex}}
        rotate: ${params.rotate}
    - name: server
      app:
        image: valkey/valkey:8.1-alpine
        args: [valkey-server, /etc/valkey/valkey.conf]
        port: 6379
        securityContext: {runAsUser: 999, runAsGroup: 1000, fsGroup: 1000}
        volumes: [{path: /data, size: "${params.storage}"}]
        files:
          /etc/valkey/valkey.conf:
            mode: "0440"
            content: |
              dir /data
              appendonly yes
              maxmemory-policy ${params.eviction}
              requirepass "${auth.password}"
  outputs:
    host: ${server.host}
    port: ${server.port}
    password: ${auth.password}
    url: redis://:${auth.password}@${server.host}:${server.port}
