apiVersion: platform-operator.dev/v1alpha1
kind: Platform
metadata:
  name: acme
spec:
  unverified: Wait
  components:
    - name: session
      secret:
        keys: {key: {}}
    - name: web
      use:
        type: blue-green
        version: 1.0.0
        with:
          image: nginx:1.27
          port: 80
          env: {SESSION_KEY: "${session.key}"}
  outputs:
    url: ${web.url}
    colour: ${web.colour}
