# The primary Ingress always names this Service, so a promotion does not reload nginx.
apiVersion: v1
kind: Service
metadata:
  name: "{{ route.primary.name }}"
spec:
  selector: "{{ route.primary.selector }}"
  ports: "{{ route.primary.ports }}"
---
$if: not route.ref
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: "{{ route.name }}.main"
  annotations: "{{ route.options.annotations | default(none) }}"
spec:
  ingressClassName: "{{ route.options.ingressClassName | default('nginx') }}"
  tls: "{{ route.options.tls | default(none) or none }}"
  rules:
    - $for: host in route.hosts or [none]
      host: "{{ host }}"
      http:
        paths:
          - path: "{{ route.options.path | default('/') }}"
            pathType: "{{ route.options.pathType | default('Prefix') }}"
            backend:
              service: {name: "{{ route.primary.name }}", port: "{{ route.primary.port }}"}
---
# nginx guards a canary as it does the primary. It has the primary's TLS and annotations as well,
# in case a controller serves it by itself.
$if: route.canary and not route.ref
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: "{{ route.name }}.canary" # no service has a dot in its name, so this is never taken
  annotations:
    $base: route.canary.annotations
    nginx.ingress.kubernetes.io/canary: "true"
    nginx.ingress.kubernetes.io/canary-weight: "{{ route.canary.weight | string }}"
    nginx.ingress.kubernetes.io/canary-by-header: "{{ route.header and route.header.name }}"
    nginx.ingress.kubernetes.io/canary-by-header-value: "{{ route.header and route.header.value }}"
    nginx.ingress.kubernetes.io/canary-by-header-pattern: "{{ route.header and route.header.regex }}"
spec:
  ingressClassName: "{{ route.options.ingressClassName | default('nginx') }}"
  tls: "{{ route.options.tls | default(none) or none }}"
  rules:
    - $for: host in route.hosts or [none]
      host: "{{ host }}"
      http:
        paths:
          - path: "{{ route.options.path | default('/') }}"
            pathType: "{{ route.options.pathType | default('Prefix') }}"
            backend:
              service: {name: "{{ route.canary.name }}", port: {number: "{{ route.canary.port }}"}}
---
# The same for an Ingress of the user's own, from which the loader has taken these options.
$if: route.canary and route.ref
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: "{{ service.name }}.{{ route.own.name }}.canary"
  annotations:
    $base: route.canary.annotations
    nginx.ingress.kubernetes.io/canary: "true"
    nginx.ingress.kubernetes.io/canary-weight: "{{ route.canary.weight | string }}"
    nginx.ingress.kubernetes.io/canary-by-header: "{{ route.header and route.header.name }}"
    nginx.ingress.kubernetes.io/canary-by-header-value: "{{ route.header and route.header.value }}"
    nginx.ingress.kubernetes.io/canary-by-header-pattern: "{{ route.header and route.header.regex }}"
spec:
  ingressClassName: "{{ route.options.ingressClassName }}"
  tls: "{{ route.options.tls }}"
  defaultBackend: "{{ route.own.defaultBackend }}"
  rules: "{{ route.own.rules }}"
