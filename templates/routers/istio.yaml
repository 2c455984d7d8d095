# A revision's rule is there from its first pod to its last, so no route names a missing subset.
$for: revision in revisions
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: "{{ revision.name }}"
spec:
  host: "{{ revision.name }}"
  trafficPolicy: "{{ route.options.trafficPolicy | default(none) }}"
  subsets:
    - name: "{{ revision.hash }}"
      # An activator's endpoints have no pod's labels. The Service selects the revision anyway.
      labels: "{{ none if service.activated else revision.selector }}"
---
$if: not route.ref
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  name: "{{ route.name }}"
spec:
  hosts: "{{ route.hosts or [service.name] }}"
  gateways:
    - "{{ route.gateway.namespace ~ '/' ~ route.gateway.name if route.gateway else 'mesh' }}"
  http:
    - $if: route.header
      match:
        - port: "{{ none if route.gateway or revisions[0].ports | length == 1 else route.port }}"
          headers:
            $base: >-
              {route.header.name | lower:
              {'regex': route.header.regex} if route.header.regex else {'exact': route.header.value} }
      route:
        - destination:
            host: "{{ route.header.backend.name }}"
            subset: "{{ route.header.backend.hash }}"
            port:
              number: "{{ route.header.backend.port }}"
    # Inside the mesh a rule takes every port of its host, unless it names one.
    - match: "{{ none if route.gateway or revisions[0].ports | length == 1 else [{'port': route.port}] }}"
      route:
        - $for: backend in route.backends
          destination:
            host: "{{ backend.name }}"
            subset: "{{ backend.hash }}"
            port:
              number: "{{ backend.port }}"
          weight: "{{ backend.weight }}"
      mirror:
        $if: route.mirror
        host: "{{ route.mirror.backend.name }}"
        subset: "{{ route.mirror.backend.hash }}"
        port:
          number: "{{ route.mirror.backend.port }}"
      mirrorPercentage:
        $if: route.mirror
        value: "{{ route.mirror.percent }}"
