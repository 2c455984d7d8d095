$if: not route.ref
apiVersion: gateway.networking.k8s.io/v1
kind: "{{ route.kind }}" # these rules read the same in an HTTPRoute and in a GRPCRoute
metadata:
  name: "{{ route.name }}"
spec:
  parentRefs:
    - "{{ route.gateway }}"
  hostnames: "{{ route.hosts or none }}"
  rules:
    - $if: not route.mirror
      backendRefs: &weighted
        - $for: backend in route.backends + route.idle
          group: "{{ backend.group }}" # these two are set only for an InferencePool
          kind: "{{ backend.kind }}"
          name: "{{ backend.name }}"
          port: "{{ backend.port }}"
          weight: "{{ backend.weight }}"
    - $if: route.mirror
      backendRefs: *weighted
      filters:
        - type: RequestMirror
          requestMirror:
            backendRef:
              name: "{{ route.mirror.backend.name }}"
              port: "{{ route.mirror.backend.port }}"
            # Older CRDs have no such field, and mirror every request.
            percent: "{{ route.mirror.percent if route.mirror.percent < 100 else none }}"
    # Of two rules with the same path, the one that asks for a header wins.
    - $if: route.header
      matches:
        - headers:
            - type: "{{ 'RegularExpression' if route.header.regex else 'Exact' }}"
              name: "{{ route.header.name }}"
              value: "{{ route.header.regex or route.header.value }}"
      backendRefs:
        - group: "{{ route.header.backend.group }}"
          kind: "{{ route.header.backend.kind }}"
          name: "{{ route.header.backend.name }}"
          port: "{{ route.header.backend.port }}"
