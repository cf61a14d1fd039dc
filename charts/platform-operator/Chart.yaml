apiVersion: v2
name: platform-operator
description: Brings up other operators' resources in dependency order, and says what is stuck and why
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [operator, orchestration, cloudnative-pg, strimzi]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
