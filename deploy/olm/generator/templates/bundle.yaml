{{- /* OLM makes the account, the bindings and the view and edit roles itself, from the ClusterServiceVersion. */}}
{{- $deployment := dict }}
{{- $owned := list }}
{{- $rules := dict "Role" list "ClusterRole" list }}
{{- range regexSplit "(?m)^---$" .Values.manifest -1 }}
{{- $object := fromYaml . }}
{{- $_ := unset $object.metadata "namespace" }}
{{- if eq $object.kind "Deployment" }}
{{- $deployment = $object }}
{{- else if and (hasKey $rules $object.kind) (not (contains "aggregate-to-" .)) }}
{{- $_ = set $rules $object.kind (concat (get $rules $object.kind) $object.rules) }}
{{- else if has $object.kind (list "CustomResourceDefinition" "PodDisruptionBudget" "Service") }}
{{- if eq $object.kind "CustomResourceDefinition" }}
{{- $version := first $object.spec.versions }}
{{- $kind := $object.spec.names.kind }}
{{- $owned = append $owned (dict "name" $object.metadata.name "kind" $kind "displayName" $kind "version" $version.name "description" $version.schema.openAPIV3Schema.description) }}
{{- end }}
---
# File: {{ $object.metadata.name }}.{{ lower $object.kind }}.yaml
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- $pod := $deployment.spec.template.spec }}
{{- $version := get $deployment.metadata.labels "app.kubernetes.io/version" }}
---
# File: platform-operator.clusterserviceversion.yaml
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: platform-operator.v{{ $version }}
  annotations:
    alm-examples: {{ fromYaml .Values.example | list | toJson | quote }}
    capabilities: Basic Install
    categories: Application Runtime
    containerImage: {{ (first $pod.containers).image }}
    operatorframework.io/suggested-namespace: platform-operator
spec:
  displayName: platform-operator
  description: >-
    Brings up other operators' resources in dependency order, and says what is stuck and why.
    It installs no other operator: postgres components need CloudNativePG, and kafka components need Strimzi.
  version: {{ $version }}
  maturity: alpha
  minKubeVersion: 1.29.0
  keywords: [orchestration, cloudnative-pg, strimzi]
  provider: {name: platform-operator}
  installModes:
    - {type: AllNamespaces, supported: true}
    - {type: MultiNamespace, supported: false}
    - {type: OwnNamespace, supported: false}
    - {type: SingleNamespace, supported: false}
  customresourcedefinitions:
    owned: {{- toYaml $owned | nindent 6 }}
  install:
    strategy: deployment
    spec:
      clusterPermissions:
        - serviceAccountName: {{ $pod.serviceAccountName }}
          rules: {{- toYaml $rules.ClusterRole | nindent 12 }}
      permissions:
        - serviceAccountName: {{ $pod.serviceAccountName }}
          rules: {{- toYaml $rules.Role | nindent 12 }}
      deployments:
        - name: {{ $deployment.metadata.name }}
          label: {{- toYaml $deployment.metadata.labels | nindent 12 }}
          spec: {{- toYaml $deployment.spec | nindent 12 }}
