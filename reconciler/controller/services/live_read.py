"""Checks the informer caches against the API server before a step or a failure rests on them.

A watch can stop delivering events without an error, and its cache then shows old pods. So a watch
that has been quiet is checked by a list before traffic moves or a revision is blamed.
"""

import structlog

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.routes import readiness
from reconciler.core import labels
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.declarations.lookup import route_key
from reconciler.rollout.attempt import Decision
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Phase, Progress
from reconciler.spec.resolved import Service

log = structlog.get_logger()

_POD = ("", "Pod")
_ENDPOINTS = ("discovery.k8s.io", "EndpointSlice")


async def cache_was_stale(
    cluster: Cluster, service: Service, before: Progress, decision: Decision, observed: Observed
) -> bool:
    """If so, the caches now know better, and the decision must be made again."""
    after = decision.progress
    is_ordered = after.handled != before.handled  # which rests on nothing that a watch shows
    if _defeat(after) != _defeat(before) and any(_defeat(after)) and not is_ordered:
        missed = await _missed_anything(cluster, service)
    elif _moves(before, decision) and (after.under_way or len(observed.revisions) > 1):
        # Pods are enough: our writes to everything else are guarded by the version that we saw.
        missed = await cluster.pods.catch_up(_POD, service.key, *scope_of(service.key))
    else:
        return False
    if missed:
        log.info("a watch was behind, so the quiet ones start anew", service=str(service.key))
        for cache in (cluster.pods, cluster.owned, cluster.referenced):
            cache.reopen_quiet_watches()
    return missed


def _defeat(progress: Progress) -> tuple[object, ...]:
    has_failed = progress.report.phase == Phase.FAILED
    return progress.failure, progress.held_failure, progress.stable_unusable, has_failed


def _moves(before: Progress, decision: Decision) -> bool:
    after = decision.progress
    is_changed = (after.weights, after.replacement) != (before.weights, before.replacement)
    return bool(decision.scale) or is_changed or after.stage > before.stage > 0


def scope_of(key: ServiceKey) -> tuple[str, str]:
    """The namespace and the selector that list one service's objects."""
    return key.namespace, f"{labels.SERVICE}={key.name}"


async def _missed_anything(cluster: Cluster, service: Service) -> bool:
    """Of all that a step can wait for."""
    key, scope, borrowed = service.key, scope_of(service.key), cluster.referenced
    missed = [await cluster.pods.catch_up(kind, key, *scope) for kind in (_POD, _ENDPOINTS)]
    made = map(ObjectKey.of, cluster.owned.group(key))
    for kind in {(x.group, x.kind) for x in made if x.kind not in ("ConfigMap", "Secret")}:
        missed.append(await cluster.owned.catch_up(kind, key, *scope))
    for route in (route_key(key.namespace, ref.kind, ref.name) for ref in readiness.refs(service)):
        if resource := borrowed.watched(route.group, route.kind):
            seen = borrowed.get(route)
            await borrowed.refresh(resource, route)
            missed.append(borrowed.get(route) != seen)
    return any(missed)
