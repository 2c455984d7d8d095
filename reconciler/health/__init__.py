"""The health of any live Kubernetes object, by the conventions of kstatus. Pure.

Kubernetes has no common field for it. So the rules that hold for every kind are tried first, then
those of a built-in kind, and last the `Ready` condition. docs/guides/plain-objects.md lists the
few places where they differ from kstatus.
"""

from collections.abc import Callable

from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.health import kinds, pods, workloads
from reconciler.health.base import HealthState, ObjectHealth, condition, quoting

__all__ = ["HealthState", "ObjectHealth", "has_health", "health_of", "is_custom", "may_have_health"]

_RULES: dict[tuple[str, str], Callable[[Manifest], ObjectHealth]] = {
    ("", "PersistentVolumeClaim"): kinds.claim,
    ("", "Pod"): pods.pod,
    ("", "Service"): kinds.service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): kinds.definition,
    ("apps", "DaemonSet"): workloads.daemon_set,
    ("apps", "Deployment"): workloads.deployment,
    ("apps", "ReplicaSet"): workloads.replica_set,
    ("apps", "StatefulSet"): workloads.stateful_set,
    ("batch", "Job"): workloads.job,
    ("policy", "PodDisruptionBudget"): kinds.disruption_budget,
}


def health_of(live: Manifest) -> ObjectHealth:
    """An object that reports nothing, such as a ConfigMap, is Current."""
    if dig(live, "metadata", "deletionTimestamp"):
        return ObjectHealth(HealthState.TERMINATING, "Terminating", "it is being deleted")
    generation, observed = dig(live, "metadata", "generation"), _observed_generation(live)
    if None not in (generation, observed) and generation != observed:
        return ObjectHealth.in_progress("Unobserved", "its controller has not seen the change")
    if stalled := condition(live, "Stalled", "True"):
        return quoting(HealthState.FAILED, stalled)
    if reconciling := condition(live, "Reconciling", "True"):
        return quoting(HealthState.IN_PROGRESS, reconciling)
    if rule := _RULES.get(ObjectKey.of(live)[:2]):
        return rule(live)
    if unready := condition(live, "Ready", "False", "Unknown"):
        return quoting(HealthState.IN_PROGRESS, unready)
    is_ready = condition(live, "Ready", "True")
    return ObjectHealth.current("it is ready" if is_ready else "it reports no fault")


def is_custom(key: ObjectKey) -> bool:
    return "." in key.group and not key.group.endswith(".k8s.io")


def may_have_health(manifest: Manifest) -> bool:
    """All that can be told from a document. Of a custom resource, only the live one tells."""
    key = ObjectKey.of(manifest)
    if key[:2] == ("", "Service"):
        return bool(dig(manifest, "spec", "type") == "LoadBalancer")
    return key[:2] in _RULES or is_custom(key)


def has_health(live: Manifest) -> bool:
    """Whether `health_of` says more than that the object exists."""
    if not is_custom(ObjectKey.of(live)):
        return may_have_health(live)
    conditions = (condition(live, each) for each in ("Ready", "Reconciling", "Stalled"))
    return _observed_generation(live) is not None or any(conditions)


def _observed_generation(live: Manifest) -> int | None:
    observed = dig(live, "status", "observedGeneration")
    return observed if type(observed) is int else None
