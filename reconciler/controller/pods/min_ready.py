"""A pod that has only just turned ready does not count towards a step yet."""

from dataclasses import replace

from reconciler.core.names import part_name
from reconciler.core.objects import Manifest
from reconciler.core.ownership import part_of
from reconciler.kube.pods import is_terminating, pods_in
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Progress
from reconciler.spec.resolved import Service


def without_young_pods(
    observed: Observed,
    service: Service,
    progress: Progress,
    live: list[Manifest],
    router_delay: float,
    now: float,
) -> tuple[Observed, float | None]:
    """Each waits for slow routers, and a new revision's for `minReadySeconds` too.

    Also returns the seconds until the next of them counts.
    """
    waits: list[float] = []
    for revision, pods in observed.revisions.items():
        going_back = revision == progress.stable or progress.trusts(revision, now)
        is_new = revision == service.revision and not going_back
        is_new |= observed.in_place is not None  # whose next pod stops for it, also on the way back
        for_routers = router_delay if len(observed.revisions) > 1 else 0
        least = max(for_routers, service.min_ready_seconds * is_new)
        for role, own in (pods.roles or {"": pods}).items():
            if not (own.listed and least):
                continue
            ages = [now - time for time in _ready_since(part_name(revision, role), live)]
            own = replace(own, listed=min(own.listed, sum(age >= least for age in ages)))
            pods = replace(pods, roles={**pods.roles, role: own}) if role else own
            observed = observed.with_pods(revision, pods)
            if any(age < for_routers for age in ages):
                observed = replace(observed, settling=True)
            waits += [least - age for age in ages if age < least]
    return observed, min(waits, default=None)


def _ready_since(part: str, live: list[Manifest]) -> list[float]:
    """A second is added, since the cluster cuts its times down to whole ones."""
    own = (x["summary"] for x in pods_in(live) if part_of(x) == part and not is_terminating(x))
    return [x["ready_at"] + 1 for x in own if x["ready"] and "withdrawn_at" not in x]
