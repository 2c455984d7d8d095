# The DaemonSet that `workloadRef` names. It runs every revision, and we choose which pods go.
$base: workload
spec:
  $base: workload.spec
  template: "{{ revision.template }}"
  updateStrategy:
    type: OnDelete
