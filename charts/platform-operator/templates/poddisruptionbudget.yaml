{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
{{- range include "platform-operator.instances" . | fromYamlArray }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "platform-operator.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml .pods | nindent 6 }}
{{- end }}
{{- end }}
