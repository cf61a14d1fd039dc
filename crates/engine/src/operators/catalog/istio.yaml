# Read: the .proto files of its four API groups.
apiVersion: platform-operator.dev/v1alpha1
kind: KindRule
metadata:
  name: istio
  annotations:
    operator: Istio
    source: https://github.com/istio/api
    version: v1.30.3
spec:
  kinds: ["*.extensions.istio.io", "*.networking.istio.io", "*.security.istio.io", "*.telemetry.istio.io"]
  # These hold settings for the proxies. Their CRDs have a status, which Istio leaves empty by default.
  statusless: true
