# Read: v2/pkg/genruntime/conditions.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: azure
  annotations:
    operator: Azure Service Operator
    source: https://github.com/Azure/azure-service-operator
    version: "1e727941"
spec:
  kinds:
    - "*.appconfiguration.azure.com"
    - "*.authorization.azure.com"
    - "*.cache.azure.com"
    - "*.cdn.azure.com"
    - "*.compute.azure.com"
    - "*.containerregistry.azure.com"
    - "*.containerservice.azure.com"
    - "*.dbformysql.azure.com"
    - "*.dbforpostgresql.azure.com"
    - "*.documentdb.azure.com"
    - "*.eventgrid.azure.com"
    - "*.eventhub.azure.com"
    - "*.insights.azure.com"
    - "*.keyvault.azure.com"
    - "*.managedidentity.azure.com"
    - "*.network.azure.com"
    - "*.operationalinsights.azure.com"
    - "*.resources.azure.com"
    - "*.search.azure.com"
    - "*.servicebus.azure.com"
    - "*.sql.azure.com"
    - "*.storage.azure.com"
    - "*.web.azure.com"
  # Other programs have groups under azure.com too, so these are listed. After an Error the operator does not try
  # again.
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  failedWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.severity == 'Error')
