"""The health of a pod, and what a workload's pods add to its own status.

A StatefulSet or a DaemonSet with a bad image says only that pods are not ready. Its pods say why.
"""

from collections.abc import Iterable
from dataclasses import replace

from reconciler.core.objects import Manifest, dig
from reconciler.health.base import HealthState, ObjectHealth, bounded, condition, quoting, words_of

_ORDINARY_WAITS = (None, "ContainerCreating", "PodInitializing")
_UNSCHEDULABLE = "Unschedulable"


def pod(live: Manifest) -> ObjectHealth:
    phase = dig(live, "status", "phase")
    if phase == "Succeeded":
        return ObjectHealth.current("it has completed")
    if phase == "Failed":
        return ObjectHealth(HealthState.FAILED, "PodFailed", "it has ended with a failure")
    if condition(live, "Ready", "True"):
        return ObjectHealth.current("it is ready")
    if unscheduled := condition(live, "PodScheduled", "False"):
        return quoting(HealthState.IN_PROGRESS, unscheduled)  # a node may be on its way
    for group in ("initContainerStatuses", "containerStatuses"):
        for container in dig(live, "status", group, default=[]):
            if dig(container, "state", "waiting", "reason") not in _ORDINARY_WAITS:
                reason, message = words_of(container["state"]["waiting"])
                # A termination message is the application's own text, and may hold a secret.
                if ended := dig(container, "lastState", "terminated"):
                    last = f"last exit {ended.get('exitCode')} {ended.get('reason', '')}"
                    message += f" ({last.strip()})"
                return ObjectHealth.faulty(reason, message)
    return ObjectHealth.in_progress("NotReady", "it is not ready")


def cause_among(workload: Manifest, selected: Iterable[Manifest]) -> ObjectHealth | None:
    """Why a pod of its newest revision does not run. `selected` are those that it selects."""
    own = [each for each in selected if _is_made_by(workload, each)]
    own.sort(key=lambda each: each["metadata"].get("creationTimestamp", ""), reverse=True)
    newest = dig(workload, "status", "updateRevision") or (own and _revision(own[0]))
    causes = []
    for each in own:
        found, name = pod(each), each["metadata"]["name"]
        is_telling = found.is_faulty or found.reason == _UNSCHEDULABLE
        if not is_telling or dig(each, "metadata", "deletionTimestamp"):
            continue
        if _revision(each) == newest:
            causes.append(replace(found, message=bounded(f"pod {name}: {found.message}")))
        elif workload["kind"] == "StatefulSet":  # which waits for that pod for ever
            stuck = f"pod {name} is stuck on an earlier revision, so delete it: {found.message}"
            causes.append(replace(found, reason="StuckPod", message=bounded(stuck)))
    return max(causes, key=lambda each: each.is_faulty, default=None)


def explained(health: ObjectHealth, cause: ObjectHealth | None) -> ObjectHealth:
    if not cause:
        return health
    return replace(
        health,
        reason=cause.reason,
        message=bounded(f"{health.message.removesuffix('.')}; {cause.message}"),
        is_faulty=health.is_faulty or cause.is_faulty,
    )


def _is_made_by(workload: Manifest, selected: Manifest) -> bool:
    maker = workload["kind"], workload["metadata"]["name"]
    if workload["kind"] == "Deployment":
        maker = "ReplicaSet", f"{maker[1]}-{_revision(selected)}"
    owners = dig(selected, "metadata", "ownerReferences", default=[])
    return any((each.get("kind"), each.get("name")) == maker for each in owners)


def _revision(selected: Manifest) -> str:
    labels = dig(selected, "metadata", "labels", default={})
    return str(labels.get("controller-revision-hash") or labels.get("pod-template-hash", ""))
