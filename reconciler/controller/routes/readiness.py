"""The user's own routes, and whether all of a service's routes follow its weights yet."""

import time
from contextlib import suppress

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.routes import trials
from reconciler.controller.routes.policy_copies import PolicyCopies
from reconciler.controller.service_rollout import KIND
from reconciler.core.names import revision_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig, digest
from reconciler.core.ownership import is_applied
from reconciler.declarations.lookup import route_key
from reconciler.kube.errors import Refused
from reconciler.render.attached import is_copy
from reconciler.render.layout import Layout
from reconciler.render.pools import divided
from reconciler.repository.repository import Repository
from reconciler.routers import REF_KINDS, ROUTERS
from reconciler.routers.common import split, status
from reconciler.spec.experiment import RUN_KIND
from reconciler.spec.inference_pool import POOL_KIND
from reconciler.spec.resolved import Service
from reconciler.spec.service import RouteRef
from reconciler.workloads import WORKLOADS

_NOT_ROUTES = (
    "Service",
    POOL_KIND,
    *WORKLOADS,
    "Job",
    "ConfigMap",
    "Secret",
    KIND,
    RUN_KIND,
    *(kind for router in ROUTERS for kind in router.supporting_kinds),
)

UnchangedSince = dict[ObjectKey, tuple[str, float]]  # a digest, and when it was first seen


def refs(service: Service) -> tuple[RouteRef, ...]:
    return tuple(route.ref for route in service.routes if route.ref)


async def referenced_route(cluster: Cluster, key: ServiceKey, ref: RouteRef) -> Manifest | None:
    route = route_key(key.namespace, ref.kind, ref.name)
    if not cluster.referenced.watched(route.group, route.kind):
        resource = await cluster.api.resource(REF_KINDS[ref.kind], ref.kind)
        await cluster.referenced.watch(resource)
    cluster.route_watchers.add(route, key)
    return cluster.referenced.get(route)


async def divide(cluster: Cluster, service: Service, ref: RouteRef, layout: Layout) -> str:
    """Writes the weights into one route. Returns what is wrong with it."""
    if live := await referenced_route(cluster, service.key, ref):
        await cluster.applier.edit(live, divided(live, service, layout), cache=cluster.referenced)
    return _unusable(live, service, ref)


async def give_back(cluster: Cluster, key: ServiceKey, ref: RouteRef) -> None:
    if live := await referenced_route(cluster, key, ref):
        await cluster.applier.edit(live, split.split(live, key, {}), cache=cluster.referenced)


def _unusable(live: Manifest | None, service: Service, ref: RouteRef) -> str:
    if live is None:
        return f"{ref.kind} {service.namespace}/{ref.name} does not exist"
    is_named = split.names_service(live, service.key, service.pool_ref)
    return "" if is_named else f"{ObjectKey.of(live)} does not name {service.name}"


async def router_delay(cluster: Cluster, service: Service) -> float:
    """That of the slowest load balancer in front of it."""
    fronts = [x for x in cluster.owned.group(service.key) if x["kind"] not in (KIND, POOL_KIND)]
    for ref in refs(service):
        with suppress(Refused):  # `why_unrouted` reports it
            fronts += filter(None, [await referenced_route(cluster, service.key, ref)])
    delays = (status.router_delay(each, service.policy) for each in fronts)
    return max(delays, default=0) if service.ports else 0


async def why_unrouted(
    cluster: Cluster,
    repository: Repository,
    unchanged_since: UnchangedSince,
    service: Service,
    layout: Layout,
    *,
    forward: bool,
    has_pods: bool,
) -> tuple[str, float | None]:
    """Why routers may not follow the layout yet, and in how long time alone will change that."""
    objects = []
    try:
        policies = PolicyCopies(cluster, repository, service, layout)
        if forward and (reason := await policies.why_unguarded()):
            return reason, None
        made = [trials.in_force(cluster, each) for each in policies.traffic]
        if leftover := _leftover_route(cluster, service, made):
            return f"{leftover} has not been deleted yet", None
        for desired in made:
            key = ObjectKey.of(desired)
            if not (live := cluster.owned.get(key)):
                if _is_route(key):
                    return f"{key} has not been made yet", None
                continue
            change = await cluster.applier.apply(desired, dry_run=True)
            if change.verb != "keep" or change.conflict:
                return change.conflict or f"{key} is not up to date yet", None
            objects.append(live)
        for ref in refs(service):
            route = await referenced_route(cluster, service.key, ref)
            fault = _unusable(route, service, ref)
            if fault and forward:
                return fault, None
            if route is None or fault:  # on the way back, one that sends us nothing is no obstacle
                continue
            if divided(route, service, layout) != route:
                return f"{ObjectKey.of(route)} is not up to date yet", None
            objects.append(route)
    except Refused as error:
        return str(error), None
    if forward and has_pods:  # some gateways complain of a Service with no endpoints
        backend = revision_name(service.name, service.revision)
        if complaint := next(filter(None, (status.unresolved(x, backend) for x in objects)), ""):
            return complaint, None
    return _not_in_effect(objects, unchanged_since, service)


def _leftover_route(cluster: Cluster, service: Service, made: list[Manifest]) -> ObjectKey | None:
    """Some routers move traffic by deleting an object, such as a canary Ingress."""
    wanted = set(map(ObjectKey.of, made))
    live = (
        ObjectKey.of(x)
        for x in cluster.owned.group(service.key)
        if is_applied(x) and not is_copy(x)
    )
    return next((key for key in live if _is_route(key) and key not in wanted), None)


def _is_route(key: ObjectKey) -> bool:
    return key.kind not in _NOT_ROUTES


def _not_in_effect(
    objects: list[Manifest], unchanged_since: UnchangedSince, service: Service
) -> tuple[str, float | None]:
    now, before = time.monotonic(), dict(unchanged_since)
    unchanged_since.clear()
    waits = []
    for live in objects:
        key = ObjectKey.of(live)
        if _is_route(key) or key.name == service.name:
            content = digest([live.get("spec"), dig(live, "metadata", "annotations")])
            since = before[key][1] if key in before and before[key][0] == content else now
            unchanged_since[key] = (content, since)
            waits.append((since + status.settling_time(live, service.policy) - now, key))
    if reason := next(filter(None, map(status.unconfirmed, objects)), ""):
        return reason, None
    if waits and (longest := max(waits))[0] > 0:
        return f"{longest[1]} is given time to take effect", longest[0]
    return "", None
