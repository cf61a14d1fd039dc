{{- if .Values.rbac.create }}
{{- $name := include "platform-operator.fullname" . }}
{{- range .Values.watchNamespaces | default (list "") }}
{{ include "platform-operator.grant" (dict "root" $ "name" $name "namespace" . "rules" "platform-operator.rules.served") }}
{{- end }}
{{- if or .Values.rbac.clusterReader (not .Values.watchNamespaces) }}
{{ include "platform-operator.grant" (dict "root" . "name" (print $name "-reader") "rules" "platform-operator.rules.reader") }}
{{- end }}
{{- if not .Values.watchNamespaces }}
{{ include "platform-operator.grant" (dict "root" . "name" (print $name "-blueprints") "rules" "platform-operator.rules.blueprints") }}
{{- end }}
{{ include "platform-operator.grant" (dict "root" . "name" (print $name "-leader") "namespace" .Release.Namespace "rules" "platform-operator.rules.leader") }}
{{- end }}
