"""A service's routes whose router reads Ingresses, and the user's own Ingresses that they name."""

from reconciler.core.errors import Invalid
from reconciler.declarations.entry import Entry, Find
from reconciler.declarations.lookup import route_key
from reconciler.routers import router_for_object
from reconciler.routers.base import IngressRouter
from reconciler.routers.common.abilities import built_in_router, router_template
from reconciler.spec.resolved import Service
from reconciler.spec.schema import fault
from reconciler.spec.service import Route


def with_ingresses(service: Service, entry: Entry, find: Find) -> Service:
    routes = []
    for index, route in enumerate(service.routes):
        try:
            routes.append(_resolved(route, service, find))
        except ValueError as error:
            raise Invalid(fault(entry.document, ("spec", "routes", index), str(error))) from None
    return service if tuple(routes) == service.routes else service.but(routes=tuple(routes))


def _resolved(route: Route, service: Service, find: Find) -> Route:
    router = built_in_router(service, route)
    if route.ref and route.router:
        if not isinstance(router, IngressRouter):
            template = f"templates/{router_template(route)}"
            raise ValueError(f"a ref needs the built-in router; remove or rename your {template}")
        if route.options:
            raise ValueError("options are for an Ingress that we make; remove them")
        key = route_key(service.namespace, route.ref.kind, route.ref.name)
        if not (own := find(key)):
            raise ValueError(f"{key} must be in this repository, so that it can be checked")
        if not isinstance(router_for_object(own.document.value), type(router)):
            advice = "one for alb has alb.ingress.kubernetes.io annotations, and no other does"
            raise ValueError(f"{key} is not for {router.name}; {advice}")
        route = router.with_ingress(route, service, own.document.value)
    for reason in router.service_faults(service, route) if router else ():
        raise ValueError(reason)
    return route
