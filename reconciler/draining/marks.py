"""The labels and annotations by which a pod is drained. They are a stored format.

Services select on `reconciler.dev/serving`, and ReplicaSets do not. So changing that label takes a
running pod out of its Services without its being replaced.
"""

from collections.abc import Callable

from reconciler.core import labels
from reconciler.core.objects import Manifest, dig, marked

_COST = "controller.kubernetes.io/pod-deletion-cost"
_CHEAP, _CHEAPEST = str(2 - 2**31), str(1 - 2**31)

IN_SERVICE = {labels.SERVING: "true"}
HELD_BACK = {labels.SERVING: "waiting"}  # on a leader whose group is not whole
NEVER_SERVES = {labels.SERVING: "false"}  # on its workers

Edit = Callable[[Manifest, float], Manifest]  # of a pod, at a time


def is_labelled(pod: Manifest) -> bool:
    """Of a pod or a pod template."""
    return labels.SERVING in dig(pod, "metadata", "labels", default={})


def is_in_service(pod: Manifest) -> bool:
    return bool(dig(pod, "metadata", "labels", labels.SERVING) == "true")


def is_withdrawn(pod: Manifest) -> bool:
    return bool(dig(pod, "metadata", "labels", labels.SERVING) == "false")


def time_of(pod: Manifest, annotation: str) -> float | None:
    text = str(dig(pod, "metadata", "annotations", annotation))
    return float(text) if text.replace(".", "", 1).isdecimal() else None


def withdrawn(pod: Manifest, now: float) -> Manifest:
    notes = {labels.WITHDRAWN: f"{now:.1f}", _COST: _CHEAP}
    return marked(pod, {labels.SERVING: "false"}, notes)


def drained(pod: Manifest, now: float) -> Manifest:
    return marked(pod, {}, {labels.DRAINED: f"{now:.1f}", _COST: _CHEAPEST})


def in_service(pod: Manifest, now: float) -> Manifest:
    """One that comes back is as new to the routers as one that has just turned ready."""
    if not dig(pod, "metadata", "annotations", labels.WITHDRAWN):
        return marked(pod, IN_SERVICE, {})
    undone = dict.fromkeys([labels.WITHDRAWN, labels.DRAINED, _COST])
    return marked(pod, IN_SERVICE, undone | {labels.RESTORED: f"{now:.1f}"})


def held_back(pod: Manifest, now: float) -> Manifest:
    return marked(in_service(pod, now), HELD_BACK, {})


def admitted(uid: str) -> Edit:
    """Only that very leader: one that has taken its name since has no workers yet."""

    def edit(pod: Manifest, now: float) -> Manifest:
        if pod["metadata"]["uid"] != uid:
            return pod
        return marked(pod, IN_SERVICE, {labels.RESTORED: f"{now:.1f}"})

    return edit


def wanted_of(workload: Manifest) -> int:
    """Our last resize. `replicas` follows only once the pods that must go have drained."""
    replicas: int = dig(workload, "spec", "replicas", default=0)
    target = str(dig(workload, "metadata", "annotations", labels.SHRINKING_TO))
    return min(replicas, int(target)) if target.isdecimal() else replicas


def resized(workload: Manifest, replicas: int, wanted: int) -> Manifest:
    edited = marked(workload, {}, {labels.SHRINKING_TO: str(wanted) if wanted < replicas else None})
    return edited | {"spec": workload["spec"] | {"replicas": replicas}}
