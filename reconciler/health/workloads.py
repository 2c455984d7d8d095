"""The health of the built-in kinds that make pods, from their own status alone."""

from dataclasses import replace

from reconciler.core.objects import Manifest, dig
from reconciler.health.base import HealthState, ObjectHealth, condition, quoting, words_of

_NO_DEADLINE = 2**31 - 1  # with this, a Deployment has no `Progressing` condition
_UNSEEN = ObjectHealth.in_progress("Unobserved", "its controller has not seen it")


def deployment(live: Manifest) -> ObjectHealth:
    progressing = condition(live, "Progressing") or {}
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return quoting(HealthState.FAILED, progressing)
    size = _size(live)
    ready = min(_count(live, "readyReplicas"), _count(live, "availableReplicas"))
    behind = _behind(live, size, _count(live, "replicas"), ready, _count(live, "updatedReplicas"))
    if dig(live, "spec", "paused") is True:
        paused = ObjectHealth.waiting("Paused", "its rollout is paused")
        return paused if behind else _ready(size)
    if behind:
        return behind
    has_deadline = dig(live, "spec", "progressDeadlineSeconds") not in (None, _NO_DEADLINE)
    is_complete = progressing.get("reason") == "NewReplicaSetAvailable" or not has_deadline
    if is_complete and condition(live, "Available", "True"):
        return _ready(size)
    return ObjectHealth.in_progress("NotAvailable", "it is not available yet")


def replica_set(live: Manifest) -> ObjectHealth:
    size, labelled = _size(live), _count(live, "fullyLabeledReplicas")
    ready = min(_count(live, "readyReplicas"), _count(live, "availableReplicas"))
    return _behind(live, size, _count(live, "replicas"), ready, labelled) or _ready(size)


def stateful_set(live: Manifest) -> ObjectHealth:
    size, updated = _size(live), _count(live, "updatedReplicas")
    partition = dig(live, "spec", "updateStrategy", "rollingUpdate", "partition")
    if _is_on_delete(live):
        updated = size  # when its pods are replaced is up to its user
    elif partition is not None:
        updated += partition
    elif dig(live, "status", "currentRevision") == dig(live, "status", "updateRevision"):
        updated = _count(live, "currentReplicas")
    else:
        updated = min(updated, size - 1)  # until its controller calls the new revision current
    made, ready = _count(live, "replicas"), _count(live, "readyReplicas")
    return _behind(live, size, made, ready, updated) or _ready(size)


def daemon_set(live: Manifest) -> ObjectHealth:
    size = dig(live, "status", "desiredNumberScheduled")
    if size is None or dig(live, "status", "observedGeneration") is None:
        return _UNSEEN
    made = min(size, _count(live, "currentNumberScheduled"))
    ready = min(_count(live, "numberReady"), _count(live, "numberAvailable"))
    updated = size if _is_on_delete(live) else _count(live, "updatedNumberScheduled")
    return _behind(live, size, made, ready, updated) or _ready(size)


def job(live: Manifest) -> ObjectHealth:
    """One that runs is Current, since it may run for days."""
    if failed := condition(live, "Failed", "True"):
        return quoting(HealthState.FAILED, failed)
    if condition(live, "Complete", "True"):
        return ObjectHealth.current("it has completed")
    if condition(live, "Suspended", "True"):
        return ObjectHealth.current("it is suspended")
    if not dig(live, "status", "startTime"):
        return ObjectHealth.in_progress("NotStarted", "it has not started")
    if _count(live, "ready") or dig(live, "spec", "parallelism") == 0:
        return ObjectHealth.current("it is running")
    return ObjectHealth.in_progress("NoneReady", "no pod is running", _count(live, "succeeded"))


def _behind(live: Manifest, size: int, made: int, ready: int, updated: int) -> ObjectHealth | None:
    if refused := condition(live, "ReplicaFailure", "True"):
        found = ObjectHealth.faulty(*words_of(refused))
    elif size and not made:
        found = ObjectHealth.in_progress("NoneCreated", "no pod has been created")
    elif size and not ready:
        found = ObjectHealth.in_progress("NoneReady", "no pod is ready")
    elif ready < size:
        found = ObjectHealth.in_progress("LessReady", "some pods are not ready")
    elif updated < size:
        found = ObjectHealth.in_progress("LessUpdated", "some pods are not updated")
    elif made != size:
        found = ObjectHealth.in_progress("ExtraPods", "surplus pods have yet to go")
    else:
        return None
    return replace(found, progress=ready + updated - 2 * max(0, made - size))


def _ready(size: int) -> ObjectHealth:
    return ObjectHealth.current("its pods are ready" if size else "it needs no pod")


def _size(live: Manifest) -> int:
    return int(dig(live, "spec", "replicas", default=1))


def _count(live: Manifest, field: str) -> int:
    return int(dig(live, "status", field, default=0))


def _is_on_delete(live: Manifest) -> bool:
    return bool(dig(live, "spec", "updateStrategy", "type") == "OnDelete")
