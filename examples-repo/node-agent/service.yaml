# yaml-language-server: $schema=../.schema/reconciler.json
# One node, then half of them, then all. To choose the first nodes by a label, make the first stage
# {nodes: {canary: "true"}, pause: 10m}.
apiVersion: reconciler.dev/v1beta1
kind: Service
metadata:
  name: shipper
  namespace: node-agent
spec:
  workloadRef: {kind: DaemonSet, name: shipper}
  overrides:
    stages:
      - {replicas: 1, pause: 10m}
      - {replicas: 50%, pause: 10m}
