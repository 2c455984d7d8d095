apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: till, namespace: shop}
spec:
  replicas: 4
  workloadRef: {apiVersion: apps/v1, kind: Deployment, name: till}
  strategy:
    blueGreen:
      activeService: till
      previewService: till-preview
      previewReplicaCount: 1
      autoPromotionEnabled: false
      scaleDownDelaySeconds: 60
      prePromotionAnalysis:
        templates: [{templateName: smoke, clusterScope: true}]
      postPromotionAnalysis:
        templates: [{templateName: spend}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: till, namespace: shop}
spec:
  replicas: 0
  selector: {matchLabels: {app: till}}
  template:
    metadata: {labels: {app: till}}
    spec:
      containers: [{name: app, image: registry.test/till:v1}]
---
apiVersion: v1
kind: Service
metadata: {name: till, namespace: shop}
spec:
  type: LoadBalancer
  selector: {app: till}
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: argoproj.io/v1alpha1
kind: ClusterAnalysisTemplate
metadata: {name: smoke}
spec:
  metrics:
    - name: smoke
      provider: {web: {url: "http://till-preview.shop/healthz"}}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: spend, namespace: shop}
spec:
  metrics:
    - name: spend
      successCondition: result < 5
      provider: {wavefront: {query: "ts(spend)"}}
