# Miniflux, a feed reader: https://miniflux.app/docs/configuration.html
# `./dev e2e-live --only miniflux` installs, upgrades and restores it on real PostgreSQL.
apiVersion: platform-operator.dev/v1alpha1
kind: Blueprint
metadata:
  name: miniflux
spec:
  version: 2.3.5
  schema:
    type: object
    required: [objectStore]
    properties:
      objectStore: {type: string, description: The Barman Cloud ObjectStore for its backups.}
      restore:
        type: object
        description: Go back to an earlier moment, as `postgres.restore` does.
        required: [id]
        properties:
          id: {type: string}
          targetTime: {type: string}
      repository: {type: string, default: docker.io/miniflux/miniflux}
  vars:
    image: ${params.repository}:${blueprint.version}
  components:
    - name: db
      postgres:
        storage: 1Gi
        database: miniflux
        backup: {objectStore: "${params.objectStore}"}
        restore: ${params.?restore}
        # Not hstore: Miniflux's migrations create and drop that, which only its owner may.
        databases: [{name: miniflux, extensions: [pgstattuple]}]
        roles: [{name: reports, inRoles: [pg_read_all_data], connectionLimit: 5}]
    - name: admin
      secret:
        keys: {password: {}}
    - name: migrate
      job:
        image: ${vars.image}
        command: [/usr/bin/miniflux, -migrate]
        env: {DATABASE_URL: "${db.uri}"}
        run: EveryRevision
        backupFirst: [db]
        irreversible: true
    - name: web
      dependsOn: [migrate]
      app:
        image: ${vars.image}
        command: [/usr/bin/miniflux, -config-file, /etc/miniflux.conf]
        port: 8080
        healthPath: /healthcheck
        files:
          /etc/miniflux.conf: |
            LISTEN_ADDR=0.0.0.0:8080
            DATABASE_URL=${db.databases.miniflux.uri}
            CREATE_ADMIN=1
            ADMIN_USERNAME=admin
            ADMIN_PASSWORD=${admin.password}
  outputs:
    url: ${web.url}
    adminSecret: ${admin.secretName}
    reportsSecret: ${db.roles.reports.secretName}
