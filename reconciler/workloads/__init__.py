"""The kinds of workload, one in each file. See docs/develop/adding-a-workload.md."""

from reconciler.core import labels
from reconciler.core.objects import Manifest, dig
from reconciler.workloads.base import WorkloadKind
from reconciler.workloads.daemon_set import DaemonSetKind
from reconciler.workloads.deployment import DeploymentKind
from reconciler.workloads.in_place import InPlaceKind
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET, is_part_of_a_set
from reconciler.workloads.replica_set import ReplicaSetKind
from reconciler.workloads.stateful_set import StatefulSetKind

_ALL: tuple[WorkloadKind, ...] = (
    DeploymentKind(),
    LEADER_WORKER_SET,
    ReplicaSetKind(),
    StatefulSetKind(),
    DaemonSetKind(),
)
WORKLOADS = {each.kind: each for each in _ALL}
READABLE = {each.kind: each for each in _ALL if each.template_file}  # by `workloadRef`
IN_PLACE = {each.kind: each for each in _ALL if isinstance(each, InPlaceKind)}
_POD_OWNERS = {each.pod_owner for each in _ALL}


def is_workload(manifest: Manifest) -> bool:
    """An endpoint picker is a Deployment too, but runs no pod of a revision."""
    is_picker = dig(manifest, "metadata", "labels", labels.PICKER)
    return manifest["kind"] in WORKLOADS and not (is_picker or is_part_of_a_set(manifest))


def template_of(workload: Manifest) -> Manifest:
    """Of the pods that take requests."""
    template: Manifest = dig(workload, *WORKLOADS[workload["kind"]].template_path(workload))
    return template


def templates_of(workload: Manifest) -> list[Manifest]:
    return [template_of(workload), *WORKLOADS[workload["kind"]].other_templates(workload).values()]


def has_finished(pod: Manifest) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_replica(pod: Manifest) -> bool:
    """It belongs to a workload, unlike a Job's pod, and has not finished."""
    owners = dig(pod, "metadata", "ownerReferences", default=[])
    return not has_finished(pod) and any(owner["kind"] in _POD_OWNERS for owner in owners)
