{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "platform-operator.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "platform-operator.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "platform-operator.selector" . | nindent 6 }}
{{- end }}
