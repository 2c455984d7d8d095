"""Can a service's routes do what is asked of them?

A route that we make can do what its template reads. A user's own can do what its router can.
"""

from collections.abc import Iterator, Mapping

from reconciler.core.header_mirror import is_regex
from reconciler.routers import router_for_route, router_name
from reconciler.routers.base import AddsCanaries, MatchesHeaders, MirrorsRequests, Router
from reconciler.spec.policy import Stage
from reconciler.spec.resolved import Service
from reconciler.spec.scalars import suggest
from reconciler.spec.schema import Location
from reconciler.spec.service import Route
from reconciler.templating.files import built_in_templates, fields_read, reads

Faults = Iterator[tuple[Location, str]]


def router_template(route: Route) -> str:
    return f"routers/{router_name(route)}.yaml"


def built_in_router(service: Service, route: Route) -> Router | None:
    """None if the repository's own template takes its place."""
    return None if router_template(route) in service.templates else router_for_route(route)


def template_faults(route: Route, own: Mapping[str, str]) -> Faults:
    """`own` are the repository's templates. A user's own route need have none."""
    name, known = router_template(route), built_in_templates() | dict(own)
    if name not in known and not route.ref:
        routers = (each[8:-5] for each in known if each.startswith("routers/"))
        yield ("router",), f"there is no templates/{name}; {suggest(router_name(route), routers)}"
    elif route.options:
        read = fields_read(name, own, "route", "options") if name in known else set()
        for option in route.options:
            if option not in read and "" not in read:
                yield ("options", option), f"the router has no such option; {suggest(option, read)}"
    if name in known and name not in own:  # a repository's own may ignore what it likes
        for field, value in (("gateway", route.gateway), ("hosts", route.hosts)):
            if value and not reads(name, own, "route", field):
                yield (field,), f"the router {router_name(route)} takes no {field}; remove it"


def cannot_route(service: Service, *, header: bool, mirror: bool) -> str:
    """Why the routes cannot match a header, or mirror requests. Empty if they can."""
    wanted = [field for field, is_wanted in (("header", header), ("mirror", mirror)) if is_wanted]
    if wanted and not service.routes:
        return f"a {wanted[0]} needs a route, and the service has none"
    for route in service.routes:
        name = router_template(route)
        for field in wanted:
            ability = MatchesHeaders if field == "header" else MirrorsRequests
            is_edited = route.ref and not isinstance(router_for_route(route), AddsCanaries)
            if route.ref and is_edited and not isinstance(router_for_route(route), ability):
                return f"a {route.ref.kind} of your own cannot be given a {field}"
            if not is_edited and not reads(name, service.templates, "route", field):
                return f"templates/{name} never reads `route.{field}`, so it has no {field}"
    return ""


def cannot_route_stage(service: Service, stage: Stage) -> str:
    match = stage.match
    if reason := cannot_route(service, header=bool(match), mirror=bool(stage.mirror)):
        return f"a cookie is matched as a header: {reason}" if stage.cookie else reason
    for route in service.routes:
        name, router = router_template(route), built_in_router(service, route)
        if reason := router.stage_fault(stage) if router else "":
            return reason
        needs_regex = match and is_regex(match) and not (router or route.ref)
        if needs_regex and not reads(name, service.templates, "route", "header", "regex"):
            return (
                f"templates/{name} never reads `route.header.regex`, so it has no regex or cookie"
            )
    return ""


def grpc_faults(service: Service) -> Faults:
    for index, route in enumerate(service.routes):
        if route.kind != "GRPCRoute" or not (port := route.port_among(service.ports)):
            continue
        router, name = router_for_route(route), router_template(route)
        at = ("ports", service.ports.index(port))
        if router.has_grpc_kind and not reads(name, service.templates, "route", "kind"):
            advice = f"templates/{name} never reads `route.kind`, so it has no gRPC"
            yield ("routes", index, "kind"), advice
        if port.protocol != "TCP":
            yield (*at, "protocol"), "must be TCP for a gRPC route"
        if router.grpc_protocols and port.app_protocol not in (None, *router.grpc_protocols):
            advice = f"leave it out, or choose from {', '.join(router.grpc_protocols)}"
            yield (*at, "appProtocol"), f"a gateway may not carry gRPC to such a port; {advice}"
