# For each revision of a service with `inferencePool`: copies of that pool and of its endpoint picker.
apiVersion: v1
kind: Service
metadata:
  name: "{{ picker.name }}"
  labels: "{{ picker.service.metadata.labels }}"
  annotations: "{{ picker.service.metadata.annotations or none }}"
spec:
  $base: picker.service.spec
  selector: "{{ picker.selector }}"
---
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: "{{ pool.name }}"
  labels: "{{ pool.metadata.labels }}"
  annotations: "{{ pool.metadata.annotations or none }}"
spec:
  $base: pool.spec
  selector:
    matchLabels: "{{ pool.selector }}"
  endpointPickerRef:
    $base: pool.spec.endpointPickerRef
    name: "{{ picker.name }}"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "{{ picker.name }}"
  labels: "{{ picker.deployment.metadata.labels }}"
  annotations: "{{ picker.deployment.metadata.annotations or none }}"
spec:
  $base: picker.deployment.spec
  replicas: "{{ picker.replicas }}"
  selector:
    matchLabels: "{{ picker.selector }}"
  template: "{{ picker.template }}"
