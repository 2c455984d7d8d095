"""Looks for what keeps a service at rest from serving: its pods, and its routes."""

from contextlib import suppress

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.routes import readiness
from reconciler.controller.routes.gateways import missing_gateway
from reconciler.controller.service_rollout import State
from reconciler.core.names import revision_name
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.core.ownership import is_applied
from reconciler.core.text import one_line
from reconciler.kube.errors import Refused
from reconciler.rollout.health import (
    DOWN_GRACE,
    SILENT_GRACE,
    Health,
    Symptom,
    carried_over,
    next_health,
    symptom_of_pods,
    with_growth,
)
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Phase, Progress
from reconciler.routers.common import status
from reconciler.spec.resolved import Service


async def check_up(
    cluster: Cluster,
    service: Service,
    before: State | None,
    progress: Progress,
    observed: Observed,
    now: float,
) -> tuple[Health, str, float | None]:
    """Its health, what is wrong at this moment, and in how long to look again."""
    health = before.health if before else Health()
    health = carried_over(health, before.progress if before else None, progress)
    if progress.report.phase != Phase.HEALTHY:
        return health, "", None
    size = 0 if observed.idle else service.replicas
    if service.autoscaling or progress.rests_at is not None:  # a split is Healthy while it grows
        health = with_growth(health, observed, size)
    starts = (each for pods in observed.revisions.values() for each in pods.starts)
    if observed.in_place and service.kind.runs_on_nodes:  # as on a node that has just joined
        size -= sum(
            not (each.ready or each.failing) for each in observed.in_place.counted if each.pod
        )
    symptom = symptom_of_pods(health, observed, size, progress.timer.starting.allowed(starts))
    if not symptom and service.routes and (size or service.autoscaling):
        since = now if health.unwell_since is None else health.unwell_since
        has_lasted = bool(health.cause) or now - since >= DOWN_GRACE
        with suppress(Refused):  # the route's own write says so
            symptom = await _symptom_of_routes(cluster, service, observed, has_lasted=has_lasted)
    health, requeue_after = next_health(health, symptom, now)
    return health, symptom.cause if symptom else "", requeue_after


async def _symptom_of_routes(
    cluster: Cluster, service: Service, observed: Observed, *, has_lasted: bool
) -> Symptom | None:
    found = list(filter(is_applied, cluster.owned.group(service.key)))  # so no trial of a route
    for ref in readiness.refs(service):
        if not (route := await readiness.referenced_route(cluster, service.key, ref)):
            cause = f"{ref.kind} {service.namespace}/{ref.name} does not exist"
            return Symptom("no route", cause, DOWN_GRACE)
        found.append(route)
    for route in (each for each in found if dig(each, "spec", "parentRefs")):
        if not (cause := status.unconfirmed(route) or _unresolved(route, service, observed)):
            continue
        if _is_refused(route):
            return Symptom("refused", one_line(cause, 400), DOWN_GRACE)
        # Nothing ever answers for a gateway that is not there.
        if has_lasted and (missing := await missing_gateway(cluster, route)):
            return Symptom("no gateway", f"{ObjectKey.of(route)}: {missing}", DOWN_GRACE)
        grace = min(SILENT_GRACE, service.policy.progress_deadline)
        return Symptom("unconfirmed", one_line(cause, 400), max(DOWN_GRACE, grace))
    return None


def _unresolved(route: Manifest, service: Service, observed: Observed) -> str:
    """Some gateways complain of a Service with no endpoints, as one at zero is."""
    backend = revision_name(service.name, service.revision)
    return status.unresolved(route, backend) if observed[service.revision].serving else ""


def _is_refused(route: Manifest) -> bool:
    generation = route["metadata"].get("generation")
    return any(
        (each["type"], each["status"]) == ("Accepted", "False")
        and each.get("observedGeneration", generation) == generation
        and each.get("reason") != "Pending"
        for parent in dig(route, "status", "parents", default=[])
        for each in parent.get("conditions") or []
    )
