# yaml-language-server: $schema=../.schema/reconciler.json
apiVersion: reconciler.dev/v1beta1
kind: Service
metadata:
  name: llm
  namespace: disaggregated
spec:
  ports:
    - {name: http, port: 80, targetPort: http}
  routes:
    - {gateway: {name: web, namespace: default}, hosts: [llm.test]}
  roles:
    prefill:
      replicas: 2
      template:
        spec:
          containers:
            - name: server
              image: python:3.13-alpine
              command: [python, -c, $(SOURCE)]
              envFrom:
                - configMapRef: {name: llm}
              ports:
                - {name: prefill, containerPort: 8000}  # not `http`, so no route leads here
              readinessProbe:
                httpGet: {path: /health, port: prefill}
                periodSeconds: 1
              resources:
                requests: {cpu: 50m, memory: 32Mi}
    decode:
      replicas: 4
      template:
        spec:
          containers:
            - name: server
              image: python:3.13-alpine
              command: [python, -c, $(SOURCE)]
              envFrom:
                - configMapRef: {name: llm}
              env:
                - name: PREFILL_URL  # the prefill pods of this pod's own revision
                  value: http://$(RECONCILER_PREFILL_HOST):$(RECONCILER_PREFILL_PORT)
              ports:
                - {name: http, containerPort: 8000}
              readinessProbe:
                httpGet: {path: /health, port: http}
                periodSeconds: 1
              resources:
                requests: {cpu: 50m, memory: 32Mi}
