{{/* Everything that the controller may do. No rule has bind or escalate or touches RBAC, and only ownKindGroups adds a wildcard. */}}

{{/* In each namespace that it serves. */}}
{{- define "platform-operator.rules.served" -}}
{{- $manage := "[get, list, watch, create, patch, delete]" -}}
- apiGroups: [platform-operator.dev]
  resources: [platforms]
  verbs: {{ $manage }}
- apiGroups: [platform-operator.dev]
  resources: [platforms/status]
  verbs: [update]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create, list]
# To see that a namespace is terminating.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
# To prove readiness and explain a stall; delete frees a PostgreSQL replica stuck on an image that was rolled back.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, delete]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get, list, watch]
- apiGroups: [core.strimzi.io]
  resources: [strimzipodsets]
  verbs: [get, list, watch]
# The kinds that a Platform may use without a serviceAccountName.
- apiGroups: [""]
  resources: [configmaps, persistentvolumeclaims, secrets, serviceaccounts, services]
  verbs: {{ $manage }}
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: {{ $manage }}
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: {{ $manage }}
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: {{ $manage }}
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: {{ $manage }}
- apiGroups: [networking.k8s.io]
  resources: [ingresses, networkpolicies]
  verbs: {{ $manage }}
- apiGroups: [gateway.networking.k8s.io]
  resources: [grpcroutes, httproutes, tcproutes, tlsroutes, udproutes]
  verbs: {{ $manage }}
- apiGroups: [cert-manager.io]
  resources: [certificates]
  verbs: {{ $manage }}
- apiGroups: [postgresql.cnpg.io]
  resources: [backups, clusters, databaseroles, databases, imagecatalogs, poolers, publications, scheduledbackups, subscriptions]
  verbs: {{ $manage }}
- apiGroups: [barmancloud.cnpg.io]
  resources: [objectstores]
  verbs: {{ $manage }}
- apiGroups: [kafka.strimzi.io]
  resources: [kafkabridges, kafkaconnectors, kafkaconnects, kafkamirrormaker2s, kafkanodepools, kafkarebalances, kafkas, kafkatopics, kafkausers]
  verbs: {{ $manage }}
{{- range .Values.extraKinds }}
- apiGroups: [{{ quote .group }}]
  resources: {{ toJson .resources }}
  verbs: {{ $manage }}
{{- end }}
{{- if .Values.impersonation.enabled }}
# To act as a Platform's serviceAccountName.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [impersonate]
  {{- with .Values.impersonation.serviceAccounts }}
  resourceNames: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Across the cluster. */}}
{{- define "platform-operator.rules.reader" -}}
- apiGroups: [platform-operator.dev]
  resources: [blueprints, blueprintrevisions]
  verbs: [get, list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [get, list, watch]
{{- end }}

{{/* Only when it serves every namespace, since a rollout must see every Platform. */}}
{{- define "platform-operator.rules.blueprints" -}}
- apiGroups: [platform-operator.dev]
  resources: [blueprints, blueprints/status]
  verbs: [patch]
- apiGroups: [platform-operator.dev]
  resources: [blueprintrevisions]
  verbs: [create, patch, delete]
{{- with .Values.ownKindGroups }}
# To serve a Blueprint as a kind of its own, whose name is not known until then.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [create, patch]
- apiGroups: {{ toJson . }}
  resources: ["*"]
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}

{{/* In its own namespace. */}}
{{- define "platform-operator.rules.leader" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, patch]
{{- end }}
