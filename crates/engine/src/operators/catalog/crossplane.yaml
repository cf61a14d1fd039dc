# Read: apis and cluster/crds; in crossplane-runtime, apis/common, pkg/conditions and pkg/reconciler.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: crossplane
  annotations:
    operator: Crossplane and its providers
    source: https://github.com/crossplane/crossplane
    version: v2.2.4
spec:
  kinds: ["*.*.crossplane.io", "*.*.upbound.io"]
  # Ready stays true when an update is refused, which only Synced shows. A Usage has no Synced.
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
    && self.status.conditions.all(c, c.type != 'Synced' || c.status == 'True')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: crossplane-packages}
spec:
  kinds: [Configuration.pkg.crossplane.io, Function.pkg.crossplane.io, Provider.pkg.crossplane.io]
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'Installed' && c.status == 'True')
    && self.status.conditions.exists(c, c.type == 'Healthy' && c.status == 'True')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: crossplane-revisions}
spec:
  kinds:
    - ConfigurationRevision.pkg.crossplane.io
    - FunctionRevision.pkg.crossplane.io
    - ProviderRevision.pkg.crossplane.io
  readyWhen: >-
    self.status.conditions.exists(c, c.type == 'RevisionHealthy' && c.status == 'True')
    && !self.status.conditions.exists(c, c.type == 'RuntimeHealthy' && c.status == 'False')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: crossplane-definitions}
spec:
  kinds:
    - CompositeResourceDefinition.apiextensions.crossplane.io
    - ManagedResourceDefinition.apiextensions.crossplane.io
  readyWhen: self.status.conditions.exists(c, c.type == 'Established' && c.status == 'True')
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: crossplane-settings}
spec:
  kinds:
    - ClusterProviderConfig.*.crossplane.io
    - ClusterProviderConfig.*.upbound.io
    - ProviderConfig.*.crossplane.io
    - ProviderConfig.*.upbound.io
    - Composition.apiextensions.crossplane.io
    - CompositionRevision.apiextensions.crossplane.io
    - EnvironmentConfig.apiextensions.crossplane.io
    - ManagedResourceActivationPolicy.apiextensions.crossplane.io
    - DeploymentRuntimeConfig.pkg.crossplane.io
    - ImageConfig.pkg.crossplane.io
    - CronOperation.ops.crossplane.io
    - WatchOperation.ops.crossplane.io
  statusless: true
---
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata: {name: crossplane-operations}
spec:
  kinds: [Operation.ops.crossplane.io]
  readyWhen: self.status.conditions.exists(c, c.type == 'Succeeded' && c.status == 'True')
  failedWhen: self.status.conditions.exists(c, c.type == 'Succeeded' && c.status == 'False')
