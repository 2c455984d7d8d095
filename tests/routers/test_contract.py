"""What every router in the registry must do."""

import copy
import re
from fractions import Fraction

import pytest

from reconciler.core.bundled import bundled
from reconciler.core.header_mirror import HeaderMirrorRouting
from reconciler.core.objects import marked
from reconciler.render.manifests import midway_layout, traffic_objects
from reconciler.routers import (
    REF_KINDS,
    ROUTERS,
    alb,
    router_for_object,
    router_for_ref,
    routers_of,
)
from reconciler.routers.base import AddsCanaries, MatchesHeaders, MirrorsRequests
from reconciler.routers.common.abilities import cannot_route
from reconciler.routers.common.split import names_service, split, unserved
from reconciler.routers.common.weights import backend_lists
from reconciler.routers.template import TemplateRouter
from reconciler.templating.files import built_in_templates
from tests.support.documents import SHOP, document, problem, resolved, routed

OLD, NEW = "aaaaaaaaa1", "bbbbbbbbb2"
WEIGHTS = {OLD: 90, NEW: 10}
BACKENDS = [{"name": "shop", "port": 80, "weight": 1}, {"name": "cart", "port": 80, "weight": 1}]
DESTINATIONS = [{"destination": {"host": name}, "weight": 50} for name in ("shop", "cart")]
ACTION = {"name": "both", "port": {"name": "use-annotation"}}

# For each kind that a `ref` may name: the spec of a route that halves its requests between
# the Services `shop` and `cart`.
OWN_ROUTES = {
    "HTTPRoute": {"rules": [{"backendRefs": BACKENDS}]},
    "GRPCRoute": {"rules": [{"backendRefs": BACKENDS}]},
    "VirtualService": {"http": [{"route": DESTINATIONS}]},
    "TraefikService": {"weighted": {"services": BACKENDS}},
    "Ingress": {"rules": [{"http": {"paths": [{"path": "/", "backend": {"service": ACTION}}]}}]},
}
# An Ingress has its weights in an annotation. With none of alb's, it is ingress-nginx's.
GROUPS = [alb.target_group(name, 80, 1) for name in ("shop", "cart")]
ANNOTATIONS = {"Ingress": {alb.TARGET_TYPE: "ip", f"{alb.ACTION}both": alb.forward_action(GROUPS)}}
# For each built-in template: what an entry of `routes` needs beside `router`.
MADE_ROUTES = {
    "gateway-api": {"gateway": {"name": "web"}},
    "istio": {},
    "traefik": {},
    "alb": {},
    "ingress-nginx": {},
}

BUILT_IN = [router for router in ROUTERS if not isinstance(router, TemplateRouter)]
WITH_TEMPLATE = [x for x in ROUTERS if f"routers/{x.name}.yaml" in built_in_templates()]

each_ref_kind = pytest.mark.parametrize("kind", REF_KINDS)


def each_of(routers):
    return pytest.mark.parametrize("router", routers, ids=lambda router: type(router).__name__)


def own_route(kind):
    route = document(REF_KINDS[kind], kind, "api", spec=copy.deepcopy(OWN_ROUTES[kind]))
    return marked(route, {}, ANNOTATIONS[kind]) if kind in ANNOTATIONS else route


def with_ref(kind, spelt=str):
    router = {"router": router_for_ref(kind).name} if len(routers_of(kind)) > 1 else {}
    route = router | {"ref": {"kind": spelt(kind), "name": "api"}}
    return resolved([routed(route), own_route(kind)])


def shares(route):
    router = router_for_ref(route["kind"])
    (backends,) = backend_lists(route, router)
    weights = {router.target(each, "shop"): router.weight(each, backends) for each in backends}
    return {name: Fraction(weight, sum(weights.values())) for name, weight in weights.items()}


def spoilt(value):
    """`value`, with each of its parts in turn replaced by one of a wrong type."""
    yield from (None, 7, "text", [None], {"a": None})
    if isinstance(value, dict):
        yield from (value | {key: x} for key, item in value.items() for x in spoilt(item))
    elif isinstance(value, list):
        yield from ([x, *value[1:]] for x in spoilt(value[0]))


@each_of(ROUTERS)
def test_a_router_has_a_name_to_itself_and_is_found_by_its_objects(router):
    assert [each.name for each in ROUTERS].count(router.name) == 1
    for kind in (*router.kinds, *router.supporting_kinds):
        annotations = ANNOTATIONS.get(kind, {}) if not isinstance(router, AddsCanaries) else {}
        sample = marked(document(router.api_version, kind, "a"), {}, annotations)
        assert router_for_object(sample) is router
        assert REF_KINDS.get(kind, router.api_version) == router.api_version


@each_of(BUILT_IN)
def test_a_router_is_in_the_file_of_its_name_and_the_chart_may_write_its_kinds(router):
    assert type(router).__module__ == f"reconciler.routers.{router.name.replace('-', '_')}"
    rights = (
        bundled("templates").parent / "deploy/chart/templates/controller-rights.yaml"
    ).read_text()
    group = router.api_version.partition("/")[0]
    rule = rf"\[{group}\]\n +resources: \[(.*)\].*\n +verbs: \[get, list, watch, create, patch, del"
    granted = ", ".join(re.findall(rule, rights)).split(", ")
    for kind in (*router.kinds, *router.supporting_kinds):
        assert any(plural.startswith(kind.lower()[:-1]) for plural in granted), kind


@each_of(WITH_TEMPLATE)
def test_a_template_makes_the_declared_kinds_with_the_weights(router):
    service = resolved([routed({"router": router.name} | MADE_ROUTES[router.name])])
    made = traffic_objects(service, midway_layout(service, [NEW]))
    route, *canaries = (each for each in made if each["kind"] in router.kinds)
    assert len(canaries) == isinstance(router, AddsCanaries)
    assert {each["kind"] for each in made} == {"Service", route["kind"], *router.supporting_kinds}
    assert route["apiVersion"] == router.api_version
    if route["kind"] in REF_KINDS and not canaries:  # whose weights have tests of their own
        tenth = Fraction(1, 10)
        assert shares(route) == {f"shop-{service.revision}": 1 - tenth, f"shop-{NEW}": tenth}


@each_ref_kind
def test_with_a_ref_we_make_no_route(kind):
    service = with_ref(kind, str.upper)
    assert service.routes[0].ref.kind == kind
    made = traffic_objects(service, midway_layout(service, [NEW]))
    assert {each["kind"] for each in made} == {"Service", *router_for_ref(kind).supporting_kinds}


@each_ref_kind
def test_only_the_services_share_is_split_and_it_is_given_back(kind):
    own = own_route(kind)
    live = split(own, SHOP, WEIGHTS)
    assert own == own_route(kind)
    twentieth = Fraction(1, 20)
    expected = {f"shop-{OLD}": 9 * twentieth, f"shop-{NEW}": twentieth, "cart": 10 * twentieth}
    assert shares(live) == expected
    assert split(live, SHOP, WEIGHTS) == live
    assert shares(split(live, SHOP, {})) == shares(own)


@each_ref_kind
def test_a_revision_with_no_traffic_is_listed_only_if_the_router_can_bear_it(kind):
    live = split(split(own_route(kind), SHOP, WEIGHTS), SHOP, {OLD: 100, NEW: 0})
    idle = {f"shop-{NEW}": 0} if router_for_ref(kind).lists_idle_revisions else {}
    assert shares(live) == {f"shop-{OLD}": Fraction(1, 2), "cart": Fraction(1, 2), **idle}


@each_ref_kind
@pytest.mark.parametrize(
    ("ability", "asked"),
    [(MatchesHeaders, {"header": ("a", "b")}), (MirrorsRequests, {"mirror": 50})],
)
def test_a_header_or_a_mirror_comes_and_goes_or_is_refused_beforehand(kind, ability, asked):
    service = with_ref(kind)
    routing, plain = HeaderMirrorRouting(NEW, **asked), split(own_route(kind), SHOP, WEIGHTS)
    live, is_able = split(plain, SHOP, WEIGHTS, routing), isinstance(router_for_ref(kind), ability)
    refusal = cannot_route(service, header="header" in asked, mirror="mirror" in asked)
    assert (live["spec"] != plain["spec"]) == (not refusal) == is_able
    assert (not unserved(plain, SHOP, WEIGHTS, routing)) == is_able
    assert split(live, SHOP, WEIGHTS, routing) == live
    assert split(live, SHOP, WEIGHTS) == plain


@each_ref_kind
def test_a_malformed_route_is_read_without_an_exception(kind):
    for spec in spoilt(OWN_ROUTES[kind]):
        route = own_route(kind) | {"spec": spec}
        assert list(router_for_ref(kind).claims(route)) == [] or kind == "Ingress"  # no gateway
        assert (split(route, SHOP, WEIGHTS) != route) == names_service(route, SHOP)


def test_an_unknown_kind_is_an_error_with_the_choices():
    choices = f"choose from {', '.join(sorted(REF_KINDS))}"
    assert choices in problem([routed({"ref": {"kind": "Mapping", "name": "api"}})])
    with pytest.raises(ValueError, match=choices):
        split(own_route("HTTPRoute") | {"kind": "Mapping"}, SHOP, WEIGHTS)
