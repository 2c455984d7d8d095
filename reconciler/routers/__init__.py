"""Routers: what divides a service's requests among its revisions. Each is one file and one line.

`base.py` says what a router must answer. See docs/develop/adding-a-router.md.
"""

from reconciler.core.objects import Manifest
from reconciler.routers.alb import Alb
from reconciler.routers.base import Router, SplitsRoutes
from reconciler.routers.gateway_api import GatewayApi
from reconciler.routers.ingress_nginx import IngressNginx
from reconciler.routers.istio import Istio
from reconciler.routers.template import TemplateRouter
from reconciler.routers.traefik import Traefik
from reconciler.spec.scalars import suggest
from reconciler.spec.service import Route

ROUTERS: tuple[Router, ...] = (
    GatewayApi(),
    Istio(),
    Traefik(),
    Alb(),
    IngressNginx(),  # after Alb, as it takes any other Ingress
    TemplateRouter(),
)

DEFAULT = GatewayApi.name

_BY_NAME = {router.name: router for router in ROUTERS}
_BY_REF = {kind: x for x in ROUTERS if isinstance(x, SplitsRoutes) for kind in x.kinds}
_FROM_TEMPLATE = _BY_NAME[TemplateRouter.name]

# The API version of every router's routes, by group and kind.
ROUTE_KINDS = {(x.group, kind): x.api_version for x in ROUTERS for kind in x.kinds}
# The API version of each kind that a `ref` may name.
REF_KINDS = {kind: router.api_version for kind, router in _BY_REF.items()}


def router_name(route: Route) -> str:
    return route.router or (router_for_ref(route.ref.kind).name if route.ref else DEFAULT)


def routers_of(kind: str) -> list[str]:
    return [router.name for router in ROUTERS if kind in router.kinds]


def router_for_route(route: Route) -> Router:
    """Any other name is that of a repository's template, and the loader checks that it exists."""
    return _BY_NAME.get(router_name(route), _FROM_TEMPLATE)


def router_for_object(manifest: Manifest) -> Router:
    """By its API group. A repository's template may make objects of any other."""
    group = manifest["apiVersion"].rpartition("/")[0]
    return next((x for x in ROUTERS if x.group == group and x.recognises(manifest)), _FROM_TEMPLATE)


def router_for_ref(kind: str) -> SplitsRoutes:
    if kind not in _BY_REF:
        raise ValueError(f"no router splits a {kind}; {suggest(kind, _BY_REF)}")
    return _BY_REF[kind]
