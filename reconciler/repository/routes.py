"""A Service document's `routes`, as their routers judge them."""

from reconciler.core.errors import Invalid
from reconciler.routers import REF_KINDS, router_for_route, routers_of
from reconciler.spec.reader import Document
from reconciler.spec.scalars import keyword
from reconciler.spec.schema import FieldError, fault
from reconciler.spec.service import Route, ServiceDocument


def with_checked_routes(model: ServiceDocument, document: Document) -> ServiceDocument:
    """A `ref` may give its kind in any letter case, and gets the proper one here."""
    routes, problems = [], []
    for index, route in enumerate(model.spec.routes):
        try:
            routes.append(_checked(route))
        except FieldError as error:
            problems.append(fault(document, ("spec", "routes", index, *error.location), str(error)))
    if problems:
        raise Invalid(*problems)
    if tuple(routes) == model.spec.routes:
        return model
    body = model.spec.model_copy(update={"routes": tuple(routes)})
    return model.model_copy(update={"spec": body})


def _checked(route: Route) -> Route:
    if route.ref:
        try:
            kind = keyword(tuple(REF_KINDS), route.ref.kind)
        except ValueError as error:
            raise FieldError(str(error), "ref", "kind") from None
        route = route.model_copy(update={"ref": route.ref.model_copy(update={"kind": kind})})
        if len(choices := routers_of(kind)) > 1 and route.router not in choices:
            advice = f"say which one reads this {kind}: add `router`, from {', '.join(choices)}"
            raise FieldError(f"needs a router; {advice}", "ref")
    for at, message in router_for_route(route).faults(route):
        raise FieldError(message, *at)
    return route
