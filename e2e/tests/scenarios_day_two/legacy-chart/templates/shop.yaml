apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: {{ .Release.Name }}-postgres
spec:
  instances: 2
  storage: {size: 5Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: api, app.kubernetes.io/instance: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: api, app.kubernetes.io/instance: {{ .Release.Name }}, tier: web}
    spec:
      containers:
        - name: api
          image: registry.example.com/shop:1.4.0
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /healthz, port: http}}
          env:
            - {name: MODE, value: live}
            - name: DATABASE_URL
              valueFrom: {secretKeyRef: {name: {{ .Release.Name }}-postgres-app, key: uri}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
spec:
  selector: {app.kubernetes.io/name: api, app.kubernetes.io/instance: {{ .Release.Name }}}
  ports: [{name: http, port: 8080, targetPort: http}]
