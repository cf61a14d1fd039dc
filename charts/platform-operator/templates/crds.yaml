{{/* Templates rather than crds/, which Helm never upgrades. Deleting a CRD deletes every Platform, so nothing may prune one. */}}
{{- if .Values.crds.install }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "kustomize.toolkit.fluxcd.io/prune" "disabled" }}
{{- range $path, $_ := .Files.Glob "files/crds.yaml" }}
{{- range regexSplit "(?m)^---$" ($.Files.Get $path) -1 }}
{{- with fromYaml . }}
---
{{ merge . (dict "metadata" (dict "annotations" $keep "labels" (include "platform-operator.labels" $ | fromYaml))) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
