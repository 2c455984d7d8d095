"""What a router's template is told of a route: its backends and weights, a header, a mirror."""

from collections.abc import Iterator

from reconciler.core.header_mirror import header_fields
from reconciler.core.names import revision_name, suffixed
from reconciler.core.objects import Manifest
from reconciler.render.layout import Layout
from reconciler.render.pools import pooled_ports
from reconciler.render.variables import port_of
from reconciler.routers.base import Rollout
from reconciler.routers.common.abilities import built_in_router, router_template
from reconciler.spec.inference_pool import POOL_GROUP, POOL_KIND
from reconciler.spec.resolved import Service
from reconciler.templating.files import built_in_templates


def route_names(
    service: Service, layout: Layout, revisions: list[Manifest], tag: str = ""
) -> Iterator[Manifest]:
    made, rollout = 0, Rollout(tag or service.name, revisions, layout.stable, layout.candidate)
    for route in service.routes if layout.is_routed else ():
        made += not route.ref
        gateway = route.gateway and route.gateway.model_dump(exclude_none=True)
        named: list[Manifest] = [
            backend
            for name, weight in _stable_first(layout)
            if (port := port_of(route, service, layout.revisions[name].ports))
            for backend in _backends(service, layout, name, port, weight)
        ]
        backends = [each for each in named if each["weight"]]
        header_mirror, header, mirror = layout.header_mirror, None, None
        canary = layout.revisions.get(header_mirror.canary)
        if canary and (port := port_of(route, service, canary.ports)):
            weight = layout.weights.get(header_mirror.canary, 0)
            to_canary = {
                "backend": _backends(service, layout, header_mirror.canary, port, weight)[0]
            }
            if header_mirror.header:
                header = to_canary | header_fields(header_mirror.header)
            if header_mirror.mirror:
                mirror = to_canary | {"percent": header_mirror.mirror}
        template = router_template(route)  # the router of a user's own route may have none
        if backends and (template in service.templates or template in built_in_templates()):
            names = {
                "template": template,
                "name": suffixed(service.name, f"route-{made}") if made > 1 else service.name,
                "kind": route.kind or "HTTPRoute",
                "ref": bool(route.ref),
                "gateway": gateway and {"namespace": service.namespace} | gateway,
                "hosts": list(route.hosts),
                "port": max(backends, key=lambda each: each["weight"])["port"],
                "options": route.options,
                "backends": backends,
                "idle": [each for each in named if not each["weight"]],
                "header": header,
                "mirror": mirror,
            }
            router = built_in_router(service, route)
            yield names | (router.template_names(names, rollout) if router else {})


def _backends(
    service: Service, layout: Layout, name: str, port: int, weight: int
) -> list[Manifest]:
    """A revision that served before it had a pool keeps its Service until the pool is ready."""
    revision = layout.revisions[name]
    own = {"name": revision_name(service.name, name), "hash": name, "port": port, "weight": weight}
    own |= {"group": None, "kind": None}
    if port not in pooled_ports(revision):
        return [own]
    pool = own | {"group": POOL_GROUP, "kind": POOL_KIND}
    return [own, pool | {"weight": 0}] if revision.awaits_pool and name == layout.stable else [pool]


def _stable_first(layout: Layout) -> list[tuple[str, int]]:
    return sorted(
        layout.named_weights.items(), key=lambda item: (item[0] != layout.stable, item[0])
    )
