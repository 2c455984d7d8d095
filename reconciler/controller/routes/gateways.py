"""Whether a service's routes and gateways can carry the header or the mirror of a stage.

It has to be known beforehand: Traefik accepts a rule with a mirror, and fails its every request.
"""

from contextlib import suppress
from dataclasses import replace

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.routes import readiness
from reconciler.core.header_mirror import HeaderMirrorRouting
from reconciler.core.objects import Manifest, ObjectKey
from reconciler.kube.errors import Refused
from reconciler.render.manifests import midway_layout, traffic_objects
from reconciler.rollout.checks import current_level
from reconciler.rollout.progress import Progress
from reconciler.routers import router_for_object
from reconciler.routers.base import UsesGateways
from reconciler.routers.common.split import split, unserved
from reconciler.routers.common.status import parents
from reconciler.spec.resolved import Service

_ANY_CANARY = "0" * 10


async def why_no_header_or_mirror(cluster: Cluster, service: Service, progress: Progress) -> str:
    """Asked only until it is switched on."""
    level, current = current_level(service, progress), progress.header_mirror
    if not level or (
        level.header in (None, current.header) and level.mirror in (0, current.mirror)
    ):
        return ""
    header_mirror = HeaderMirrorRouting(progress.revision, level.header, level.mirror)
    for ref in readiness.refs(service):
        with suppress(Refused):  # the route's own write says so
            live = await readiness.referenced_route(cluster, service.key, ref)
            terms = (progress.weights, header_mirror, service.pool_ref)
            if live and (reason := unserved(live, service.key, *terms)):
                return reason
    return await cannot_mirror(cluster, service, level.mirror) if level.mirror else ""


async def cannot_mirror(cluster: Cluster, service: Service, percent: int = 100) -> str:
    """Why a mirror may not be switched on. Empty only if every gateway is known to have them."""
    try:
        for route in await _mirrored_routes(cluster, service, percent):
            router = router_for_object(route)
            if isinstance(router, UsesGateways) and (needed := router.mirror_features(route)):
                for parent in parents(route):
                    if reason := await _lacks(cluster, router, parent, needed):
                        return f"{ObjectKey.of(route)} cannot mirror: {reason}"
    except Refused as error:
        return f"cannot tell whether the gateways can mirror: {error}"
    return ""


async def missing_gateway(cluster: Cluster, route: Manifest) -> str:
    """Empty too where we may not ask."""
    for parent in parents(route):
        with suppress(Refused):
            if parent.kind == "Gateway" and not await _get(cluster, parent):
                return f"{parent} does not exist"
    return ""


async def _mirrored_routes(cluster: Cluster, service: Service, percent: int) -> list[Manifest]:
    header_mirror = HeaderMirrorRouting(_ANY_CANARY, mirror=percent)
    layout = replace(midway_layout(service, [_ANY_CANARY]), header_mirror=header_mirror)
    found = traffic_objects(service, layout)
    for ref in readiness.refs(service):
        if not (live := await readiness.referenced_route(cluster, service.key, ref)):
            raise Refused(f"{ref.kind} {service.namespace}/{ref.name} does not exist", 404)
        found.append(split(live, service.key, layout.weights, header_mirror))
    return found


async def _lacks(
    cluster: Cluster, router: UsesGateways, parent: ObjectKey, needed: set[str]
) -> str:
    if parent.kind != "Gateway":
        return f"its parent {parent.name} is a {parent.kind}, which lists no features"
    if not (gateway := await _get(cluster, parent)):
        return f"{parent} does not exist"
    key = router.class_of(gateway)
    gateway_class = await _get(cluster, key)
    reason = router.why_unsupported(gateway_class, needed) if gateway_class else "does not exist"
    return reason and f"{key} {reason}"


async def _get(cluster: Cluster, key: ObjectKey) -> Manifest | None:
    resource = await cluster.api.resource(f"{key.group}/v1", key.kind)
    return await cluster.api.get(resource, key.namespace, key.name)
