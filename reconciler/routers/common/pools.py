"""InferencePools as backends in the user's own HTTPRoute.

A revision's pool has the name of its Service, and stands in for one port of it. So a route is split
as if it named only Services, and the backends that have a pool are turned into that afterwards.
A pool's backend keeps the port, which gateways ignore, so that it can be turned back.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from reconciler.core.names import revision_name
from reconciler.core.objects import Manifest, ServiceKey
from reconciler.routers.common.weights import is_backend_of
from reconciler.spec.inference_pool import (
    POOL_GROUP,
    POOL_KIND,
    PoolRef,
    names_a_pool,
    route_backends,
)

_POOL, _SERVICE = {"group": POOL_GROUP, "kind": POOL_KIND}, {"group": "", "kind": "Service"}


class Pools(NamedTuple):
    original: PoolRef | None  # the user's own
    ports: Mapping[str, Collection[int]]  # by revision, those that its pool stands in for
    awaited: Collection[str] = ()  # the revisions whose pool has yet to be ready


NO_POOLS = Pools(None, {})


def as_services(route: Manifest, service: ServiceKey, original: PoolRef | None) -> bool:
    """Edits the route in place. Returns whether it named the user's own pool."""
    named_it = False
    for backend in (each for rule in route_backends(route) for each in rule):
        name = str(backend.get("name"))
        if not names_a_pool(backend, service.namespace):
            continue
        if original and name == original.name:
            backend |= _SERVICE | {"name": service.name, "port": original.port}
            named_it = True
        elif name != service.name and is_backend_of(name, service):
            backend |= _SERVICE
    return named_it


def as_pools(route: Manifest, service: ServiceKey, pools: Pools, *, named_original: bool) -> None:
    """Edits the route in place."""
    revisions = {revision_name(service.name, each): each for each in pools.ports}

    def converted(backend: Manifest) -> Iterator[Manifest]:
        revision = revisions.get(str(backend.get("name")))
        is_local = backend.get("namespace") in (None, service.namespace)
        if not (revision and is_local and backend.get("port") in pools.ports[revision]):
            yield backend
        elif revision in pools.awaited and backend.get("weight"):
            # Its requests go on as they did. A gateway accepts only a pool that a route names.
            is_theirs = named_original and pools.original
            yield backend | _POOL | {"name": is_theirs.name} if is_theirs else backend
            yield backend | _POOL | {"weight": 0}
        else:
            yield backend | _POOL

    for rule in route_backends(route) if revisions else ():
        rule[:] = [each for backend in rule for each in converted(backend)]
