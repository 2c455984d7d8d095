# yaml-language-server: $schema=../.schema/reconciler.json
# One member gets the new revision, and the others follow after an approval.
apiVersion: reconciler.dev/v1beta1
kind: Service
metadata:
  name: ledger
  namespace: database
spec:
  workloadRef: {kind: StatefulSet, name: ledger}
  ports: [{name: http, port: 80, targetPort: http}]
  overrides:
    stages:
      - {replicas: 1, approval: true}
