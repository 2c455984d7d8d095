"""ReplicaSets. A service may adopt one, such as Argo Rollouts leaves behind."""

from reconciler.core.objects import Manifest
from reconciler.core.ownership import controller_of
from reconciler.workloads.base import WorkloadKind


class ReplicaSetKind(WorkloadKind):
    kind, pod_owner = "ReplicaSet", "ReplicaSet"

    def owns(self, workload: Manifest, pod: Manifest) -> bool:
        return controller_of(pod) == f"ReplicaSet {workload['metadata']['name']}"

    def is_updating(self, workload: Manifest) -> bool:
        return False  # an edit of its template replaces no pod
