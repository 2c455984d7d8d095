"""The health of the built-in kinds that run no pods."""

from reconciler.core.objects import Manifest, dig
from reconciler.health.base import HealthState, ObjectHealth, condition, quoting


def claim(live: Manifest) -> ObjectHealth:
    phase = dig(live, "status", "phase")
    if phase == "Bound":
        return ObjectHealth.current("it is bound")
    if phase == "Lost":
        return ObjectHealth(HealthState.FAILED, "Lost", "its volume is gone")
    return ObjectHealth.waiting("NotBound", "it waits for a volume, or for its first pod")


def service(live: Manifest) -> ObjectHealth:
    """No address is awaited, since a cluster may have nothing that gives one."""
    if dig(live, "spec", "type") != "LoadBalancer":
        return ObjectHealth.current("it exists")
    if not dig(live, "spec", "clusterIP"):
        return ObjectHealth.in_progress("NoClusterIP", "it has no cluster address")
    if dig(live, "status", "loadBalancer", "ingress"):
        return ObjectHealth.current("it has an external address")
    return ObjectHealth.current("it has no external address yet")


def disruption_budget(_: Manifest) -> ObjectHealth:
    """Its generation has been observed, and it has no other way to fail."""
    return ObjectHealth.current("it is in force")


def definition(live: Manifest) -> ObjectHealth:
    if refused := condition(live, "NamesAccepted", "False"):
        return quoting(HealthState.FAILED, refused)
    if condition(live, "Established", "True"):
        return ObjectHealth.current("it is established")
    if (failed := condition(live, "Established", "False")) and failed.get("reason") != "Installing":
        return quoting(HealthState.FAILED, failed)
    return ObjectHealth.in_progress("Installing", "it is not established yet")
