"""How long a container's own probes let it take to start."""

from reconciler.core.objects import Manifest, dig

WARM_UP = "reconciler-warm-up"  # the container that sends a service's `warmUp`
WARM_UP_SECONDS = "WARM_UP_SECONDS"  # its variable that says how long it may take


def start_allowance(container: Manifest, *, started: bool = False) -> int:
    """Seconds from the container's start. Once it has `started`, its startup probe is over."""
    unprobed: int = dig(container, "readinessProbe", "initialDelaySeconds", default=0)
    if started or not (probe := container.get("startupProbe")):
        return unprobed
    # The kubelet makes one attempt at a time, so a timeout can stretch the period.
    period = max(probe.get("periodSeconds") or 10, probe.get("timeoutSeconds") or 1)
    probed: int = (
        probe.get("initialDelaySeconds", 0) + (probe.get("failureThreshold") or 3) * period
    )
    return max(unprobed, probed)


def warm_up_allowance(container: Manifest) -> int:
    """Seconds from when the pod's other containers are ready. 0 for any of those."""
    variables = container.get("env", []) if container["name"] == WARM_UP else []
    return next((int(x["value"]) for x in variables if x["name"] == WARM_UP_SECONDS), 0)
