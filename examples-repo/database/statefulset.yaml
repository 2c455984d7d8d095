# Three members, each with a volume of its own. The program stands in for your database: it notes
# in SQLite each version that has run on the volume, and answers with that list.
apiVersion: v1
kind: Service
metadata:
  name: ledger-peers
  namespace: database
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: ledger}
  ports: [{name: http, port: 8080}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ledger
  namespace: database
spec:
  replicas: 3
  serviceName: ledger-peers
  minReadySeconds: 10
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
        - name: ledger
          image: python:3.13-alpine
          env:
            - {name: VERSION, value: v1}
          ports: [{name: http, containerPort: 8080}]
          readinessProbe:
            httpGet: {path: /, port: http}
          volumeMounts:
            - {name: data, mountPath: /data}
          command:
            - python
            - -c
            - |
              import http.server, os, signal, sqlite3

              database = sqlite3.connect("/data/ledger.db", isolation_level=None)
              database.execute("CREATE TABLE IF NOT EXISTS versions (name TEXT UNIQUE)")
              database.execute("INSERT OR IGNORE INTO versions VALUES (?)", [os.environ["VERSION"]])

              class Ledger(http.server.BaseHTTPRequestHandler):
                  def do_GET(self):
                      rows = database.execute("SELECT name FROM versions ORDER BY rowid")
                      self.send_response(200)
                      self.end_headers()
                      self.wfile.write(" ".join(name for (name,) in rows).encode())

              signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
              http.server.HTTPServer(("", 8080), Ledger).serve_forever()
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
