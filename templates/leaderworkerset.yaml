# One for each revision. Its groups are rendered once, and kept for the revision's life.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  $base: revision.metadata
  name: "{{ revision.name }}"
spec:
  $base: revision.spec
  replicas: "{{ revision.replicas }}"
  # With any surge, the set's controller may add groups of its own when the set is only shrunk.
  rolloutStrategy:
    type: RollingUpdate
    rollingUpdateConfiguration:
      maxSurge: 0
      maxUnavailable: 1
