from itertools import pairwise, product

import pytest

from reconciler.render.endpoints import Endpoint, endpoint_slices
from reconciler.render.manifests import traffic_objects
from reconciler.render.pools import divided
from reconciler.repository.claimants import claims_leading_to
from reconciler.routers.common.split import split
from tests.routers.ingresses import NEW, NGINX, OLD, THIRD, layout, nginx_shares, own_ingress
from tests.support.documents import SHOP, policy, problem, resolved, routed

MADE = {"router": "ingress-nginx", "hosts": ["shop.test"]}
REF = {"router": "ingress-nginx", "ref": {"kind": "Ingress", "name": "web"}}
GUARDS = {f"{NGINX}auth-url": "https://auth.test", f"{NGINX}whitelist-source-range": "10.0.0.0/8"}
ANNOTATIONS = GUARDS | {"cert-manager.io/issuer": "ours"}
TLS = [{"hosts": ["shop.test"], "secretName": "shop"}]
PATHS = {"/": ("shop", {"name": "http"}), "/cart": ("cart", {"number": 80})}
OWN = own_ingress(PATHS, ANNOTATIONS, tls=TLS, ingressClassName="inner")
OPTIONS = {"annotations": ANNOTATIONS, "tls": TLS, "ingressClassName": "inner"}

both = pytest.mark.parametrize("route", [MADE | {"options": OPTIONS}, REF], ids=["made", "ref"])


def objects(route, weights, **match):
    own = [OWN] * ("ref" in route)
    service = resolved([routed(route), *own])
    at = layout(service, weights, **match)
    return [*traffic_objects(service, at), *(divided(each, service, at) for each in own)]


def named(found, suffix):
    return [each for each in found if each["metadata"]["name"].endswith(suffix)]


@both
def test_whichever_write_nginx_sees_first_only_revisions_with_traffic_get_requests(route):
    steps = [{OLD: 100}, *({OLD: 100 - new, NEW: new} for new in (0, 5, 90, 100, 90, 0, 100, 0))]
    rendered = [objects(route, weights) for weights in steps]
    for weights, found in zip(steps, rendered, strict=True):
        assert nginx_shares(found) == {name: x for name, x in weights.items() if x}
    primaries = [named(found, "web" if route is REF else ".main") for found in rendered]
    assert primaries[0] and all(each == primaries[0] for each in primaries), "it would reload"
    for before, after in pairwise(rendered):
        least, most = sorted(nginx_shares(each).get(NEW, 0) for each in (before, after))
        for selector, canary in product((before, after), repeat=2):
            rest = [x for x in after if x not in named(after, ("-nginx", ".canary"))]
            seen = nginx_shares([*rest, *named(selector, "-nginx"), *named(canary, ".canary")])
            assert least <= seen.get(NEW, 0) <= most


@both
def test_a_canary_has_the_guards_of_the_primary_and_only_the_services_paths(route):
    (canary,) = named(objects(route, {OLD: 90, NEW: 10}), ".canary")
    own = {f"{NGINX}canary": "true", f"{NGINX}canary-weight": "10"}
    assert canary["metadata"]["annotations"] == GUARDS | own
    assert (canary["spec"]["tls"], canary["spec"]["ingressClassName"]) == (TLS, "inner")
    assert [x["path"] for rule in canary["spec"]["rules"] for x in rule["http"]["paths"]] == ["/"]


def test_the_users_ingress_is_given_back_as_it_was():
    live = split(OWN, SHOP, {OLD: 100})
    assert live != OWN == split(live, SHOP, {})


def test_the_users_ingress_is_known_to_lead_to_the_service_while_it_is_borrowed():
    (claim,) = claims_leading_to(SHOP, split(OWN, SHOP, {OLD: 100}))
    assert (claim.place.host, claim.place.path) == ("shop.test", "/")


def test_a_third_revisions_share_is_divided_between_the_other_two():
    assert nginx_shares(objects(MADE, {OLD: 60, THIRD: 30, NEW: 10})) == {OLD: 67, THIRD: 33}
    assert nginx_shares(objects(MADE, {OLD: 0, THIRD: 30, NEW: 70})) == {THIRD: 30, NEW: 70}


def test_the_last_stable_pod_stays_behind_the_primary_when_it_is_evicted():
    service = resolved([routed(MADE)])
    pod = Endpoint("a", "1", OLD, "10.0.0.1", "node", {}, terminating=True, has_slice=True)
    slices = endpoint_slices(service, layout(service, {OLD: 10, NEW: 90}), [pod], is_routed=True)
    services = {each["metadata"]["labels"]["kubernetes.io/service-name"] for each in slices}
    assert services == {f"shop-{OLD}", "shop-nginx"}


@both
@pytest.mark.parametrize(
    ("match", "hit", "miss"),
    [
        ({"header": {"name": "x", "value": "yes"}}, "yes", "always"),
        ({"header": {"name": "x", "value": 'a "b"; $c\\'}}, 'a "b"; $c\\', 'a "b"; $c'),
        ({"header": {"name": "x", "regex": r"a|b[ ,;]\#"}}, "b,#", "ab"),
        ({"cookie": {"name": "a.b", "value": "1+1"}}, "c=2; a.b=1+1", "axb=1+1"),
    ],
)
def test_a_match_is_spelt_as_nginx_allows_and_means_the_same(route, match, hit, miss):
    found, name = (
        objects(route, {OLD: 100, NEW: 0}, **match),
        "x" if "header" in match else "cookie",
    )
    assert nginx_shares(found, headers={name: hit}) == {NEW: 100}
    assert nginx_shares(found, headers={name: miss}) == {OLD: 100}


@pytest.mark.parametrize(
    ("stage", "reason"),
    [
        ({"baseline": True}, "no room for a baseline"),
        ({"mirror": "10%"}, "has no mirror"),
        ({"header": {"name": "x", "regex": "a{1,3}"}}, "refuses the characters of {1,3}"),
    ],
)
@both
def test_a_stage_that_it_cannot_route_is_refused(route, stage, reason):
    careful = policy(stages=[{"traffic": 10} | stage])
    own = [OWN] * ("ref" in route)
    assert reason in problem([routed(route, policy="careful", replicas=10), careful, *own])


@pytest.mark.parametrize(
    ("route", "own", "reason"),
    [
        ({"ref": REF["ref"]}, [OWN], "add `router`, from alb, ingress-nginx"),
        (REF, [], "must be in this repository"),
        (REF | {"router": "alb"}, [OWN], "is not for alb"),
        (REF, [own_ingress({"/": ("cart", {"number": 80})})], "names shop; add one"),
        (REF, [own_ingress(PATHS, {f"{NGINX}canary": "true"})], "belongs on the canary"),
        (REF, [own_ingress(PATHS, {f"{NGINX}service-upstream": "true"})], "Service's policies"),
        (REF, [own_ingress(PATHS, {"reconciler.dev/stable-rules": "a"})], "no stable rules"),
        (MADE | {"options": {"annotations": "a"}}, [], "must be a mapping"),
    ],
)
def test_a_route_that_would_not_be_safe_is_refused(route, own, reason):
    assert reason in problem([routed(route), *own])
