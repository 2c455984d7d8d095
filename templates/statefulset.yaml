# The StatefulSet that `workloadRef` names. It runs every revision, and a stage is a partition.
$base: workload
spec:
  $base: workload.spec
  replicas: "{{ update.replicas }}"
  template: "{{ revision.template }}"
  updateStrategy:
    type: "{{ 'OnDelete' if update.partition == none else 'RollingUpdate' }}"
    rollingUpdate:
      $if: update.partition != none
      partition: "{{ update.partition }}"
