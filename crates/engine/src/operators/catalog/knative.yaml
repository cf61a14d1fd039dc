# Read: pkg/apis/serving/v1.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: knative
  annotations:
    operator: Knative Serving
    source: https://github.com/knative/serving
    version: v1.23.0
spec:
  kinds: [Service.serving.knative.dev]
  # Ready is Unknown while work goes on, and False only once that has failed.
  readyWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
  failedWhen: self.status.conditions.exists(c, c.type == 'Ready' && c.status == 'False')
  settle: 2s
  pods: {serving.knative.dev/service: "${self.metadata.name}"}
