"""Deployments. A service has one for each revision, and may adopt one that already runs."""

from reconciler.core.objects import Manifest, dig
from reconciler.core.ownership import controller_of
from reconciler.workloads.base import WorkloadKind, conditions, is_replica_failure

_LONGEST_NAME = 253


class DeploymentKind(WorkloadKind):
    kind, pod_owner, template_file = "Deployment", "ReplicaSet", "deployment.yaml"

    def owns(self, workload: Manifest, pod: Manifest) -> bool:
        suffix = f"-{dig(pod, 'metadata', 'labels', 'pod-template-hash', default='')}"
        replica_set = workload["metadata"]["name"][: _LONGEST_NAME - len(suffix)] + suffix
        return controller_of(pod) == f"ReplicaSet {replica_set}"

    def is_updating(self, workload: Manifest) -> bool:
        status = workload.get("status", {})
        return bool(status.get("updatedReplicas", 0) != status.get("replicas", 0))

    def creation_failure(self, workload: Manifest) -> Manifest | None:
        failures = (
            each
            for each in conditions(workload)
            if is_replica_failure(each) or each.get("reason") == "ReplicaSetCreateError"
        )
        return next(failures, None)
