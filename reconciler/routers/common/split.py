"""Divides a service's share of the user's own route among its revisions, and leaves the rest."""

import copy
from collections.abc import Mapping

from reconciler.core.header_mirror import NO_HEADER_MIRROR, HeaderMirrorRouting
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey
from reconciler.routers import router_for_object, router_for_ref
from reconciler.routers.base import AddsCanaries, SplitsRoutes
from reconciler.routers.common import stable_rules
from reconciler.routers.common.header_mirror import add_all, remove_all
from reconciler.routers.common.pools import NO_POOLS, Pools, as_pools, as_services
from reconciler.routers.common.weights import backend_lists, backends_of, divide, names_revision
from reconciler.spec.inference_pool import PoolRef, pools_named_by


def split(
    route: Manifest,
    service: ServiceKey,
    weights: Mapping[str, int],
    header_mirror: HeaderMirrorRouting = NO_HEADER_MIRROR,
    stable: str = "",
    pools: Pools = NO_POOLS,
) -> Manifest:
    """`route` with each backend that names `service` divided. Splitting again changes nothing.

    With no weights, the route is given back: its backends name the service's own Service again.
    Its stable rules lead to the revision `stable` alone, for as long as that has any traffic.
    """
    return _split(route, service, weights, header_mirror, stable, pools)[0]


def unserved(
    route: Manifest,
    service: ServiceKey,
    weights: Mapping[str, int],
    header_mirror: HeaderMirrorRouting,
    original: PoolRef | None = None,
) -> str:
    """Why `split` leaves the header or the mirror out of this route. Empty if it does not."""
    fault = _split(route, service, weights, header_mirror, "", Pools(original, {}))[1]
    return fault and f"{ObjectKey.of(route)} {fault}"


def names_service(route: Manifest, service: ServiceKey, pool: PoolRef | None = None) -> bool:
    if pool and pool.name in pools_named_by(route, service.namespace):
        return True
    if isinstance(fronted := router_for_object(route), AddsCanaries):
        return bool(_primary_backends(route, service, fronted))
    router = router_for_ref(route["kind"])
    return any(backends_of(rule, service, router) for rule in backend_lists(route, router))


def _split(
    route: Manifest,
    service: ServiceKey,
    weights: Mapping[str, int],
    header_mirror: HeaderMirrorRouting,
    stable: str,
    pools: Pools,
) -> tuple[Manifest, str]:
    route = copy.deepcopy(route)
    if isinstance(fronted := router_for_object(route), AddsCanaries):
        for backend in _primary_backends(route, service, fronted):
            backend["name"] = fronted.primary_service(service.name) if weights else service.name
        return route, ""
    router = router_for_ref(route["kind"])
    with router.editing(route):
        # The other services' headers and mirrors are added anew too, since they copy our weights.
        others = remove_all(route, service, router)
        named_original = as_services(route, service, pools.original)
        _weigh(route, service, weights, stable, router)
        wanted = {**others, service: header_mirror if weights else NO_HEADER_MIRROR}
        fault = add_all(route, wanted, router).get(service, "")
        as_pools(route, service, pools, named_original=named_original)
    return route, fault


def _weigh(
    route: Manifest,
    service: ServiceKey,
    weights: Mapping[str, int],
    stable: str,
    router: SplitsRoutes,
) -> None:
    held = stable_rules.backends(route) if weights.get(stable) else []
    for rule in backend_lists(route, router):
        is_held = any(rule is each for each in held)
        shares = dict.fromkeys(weights, 0) | {stable: 100} if is_held else weights
        ours = backends_of(rule, service, router)
        if any(weights or names_revision(each, service, router) for each in ours):
            rule[:] = divide(rule, service, shares, router)


def _primary_backends(route: Manifest, service: ServiceKey, router: AddsCanaries) -> list[Manifest]:
    names = (service.name, router.primary_service(service.name))
    return [each for each in router.backends(route) if each.get("name") in names]
