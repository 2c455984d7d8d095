$if: not route.ref
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: "{{ route.name }}"
  annotations:
    $base: route.options.annotations | default({})
    alb.ingress.kubernetes.io/target-type: ip # a revision's Service has no node port
    # It lists idle revisions too, so that their pods are registered before they get traffic.
    alb.ingress.kubernetes.io/actions.weighted: "{{ route.action }}"
    alb.ingress.kubernetes.io/actions.matched: "{{ route.header and route.header.action }}"
    alb.ingress.kubernetes.io/conditions.matched: "{{ route.header and route.header.conditions }}"
spec:
  ingressClassName: "{{ route.options.ingressClassName | default('alb') }}"
  tls: "{{ route.options.tls | default(none) or none }}"
  rules:
    - $for: host in route.hosts or [none]
      host: "{{ host }}"
      http:
        paths:
          # Of two paths that are alike, the first becomes the load balancer's earlier rule.
          - $for: action in ['matched', 'weighted'] if route.header else ['weighted']
            path: "{{ route.options.path | default('/') }}"
            pathType: "{{ route.options.pathType | default('Prefix') }}"
            backend:
              service: {name: "{{ action }}", port: {name: use-annotation}}
