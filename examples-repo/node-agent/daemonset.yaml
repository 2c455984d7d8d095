# The program stands in for your agent, such as a log shipper. It answers with its version and node.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: shipper
  namespace: node-agent
spec:
  selector:
    matchLabels: {app: shipper}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app: shipper}
    spec:
      containers:
        - name: shipper
          image: python:3.13-alpine
          env:
            - {name: VERSION, value: v1}
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          readinessProbe:
            httpGet: {path: /, port: 8080}
          command:
            - python
            - -c
            - |
              import http.server, os, signal

              class Agent(http.server.BaseHTTPRequestHandler):
                  def do_GET(self):
                      self.send_response(200)
                      self.end_headers()
                      self.wfile.write("{VERSION} on {NODE}".format_map(os.environ).encode())

              signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
              http.server.HTTPServer(("", 8080), Agent).serve_forever()
