{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "platform-operator.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "platform-operator.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "platform-operator.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* Probes need no rule: a pod always accepts its own node. */}}
  {{- if .Values.metrics.enabled }}
  ingress:
    - ports: [{port: metrics, protocol: TCP}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- end }}
  egress: {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
