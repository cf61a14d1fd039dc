# An app that is replaced all at once: its new pods start beside the old, and get traffic only when all are ready.
#
#   GOOS=wasip1 GOARCH=wasm go build -trimpath -ldflags='-s -w' -o blue-green.wasm .
#   kubectl platform type push -f type.yaml
apiVersion: platform-operator.dev/v1alpha1
kind: ComponentType
metadata:
  name: blue-green-1.0.0
spec:
  type: blue-green
  version: 1.0.0
  schema:
    type: object
    required: [image, port]
    properties:
      image: {type: string, description: "A new image starts the other colour. Other changes roll the live one."}
      port: {type: integer, minimum: 1, maximum: 65535}
      replicas: {type: integer, minimum: 1, default: 2}
      env: {type: object, additionalProperties: {type: string}, default: {}}
  wasm:
    file: blue-green.wasm
