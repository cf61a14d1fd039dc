{{/* Cut at 50 to leave room for the suffixes of roles and Services. */}}
{{- define "platform-operator.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "platform-operator.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "platform-operator.labels" -}}
{{ include "platform-operator.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The main Deployment, then one for each shard: its name, its pods' labels and the selector of its Platforms. */}}
{{- define "platform-operator.instances" -}}
{{- $name := include "platform-operator.fullname" . -}}
{{- $label := "platform-operator.dev/shard" -}}
- name: {{ $name }}
  pods: {{- include "platform-operator.selector" . | nindent 4 }}
    app.kubernetes.io/component: controller
  {{- with .Values.shards }}
  platforms: {{ $label }} notin ({{ join "," . }})
  {{- end }}
{{- range .Values.shards }}
- name: {{ $name }}-{{ . }}
  pods: {{- include "platform-operator.selector" $ | nindent 4 }}
    app.kubernetes.io/component: shard-{{ . }}
  platforms: {{ $label }}={{ . }}
{{- end }}
{{- end }}

{{- define "platform-operator.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "platform-operator.fullname" .) -}}
{{- else -}}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end }}

{{- define "platform-operator.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{/* extraKinds in the form of --allow-kinds: Kind.group, or Kind for the core group. */}}
{{- define "platform-operator.allowKinds" -}}
{{- $kinds := list -}}
{{- range $entry := .Values.extraKinds -}}
{{- range .kinds -}}
{{- $kinds = append $kinds (printf "%s.%s" . $entry.group | trimSuffix ".") -}}
{{- end -}}
{{- end -}}
{{- join "," $kinds -}}
{{- end }}

{{/* A role and its binding to the controller. Takes root, name, rules and, for a Role, namespace. */}}
{{- define "platform-operator.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "platform-operator.labels" .root | nindent 4 }}
rules: {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "platform-operator.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "platform-operator.serviceAccountName" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
