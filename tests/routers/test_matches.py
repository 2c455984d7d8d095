"""Headers by regular expression, and cookies."""

import pytest
import re2

from reconciler.api.v1beta1.rollout_state import HeaderMirrorRouting as Stored
from reconciler.core.bundled import bundled
from reconciler.core.header_mirror import HeaderMirrorRouting
from reconciler.render.manifests import traffic_objects
from reconciler.routers.common.split import split
from reconciler.spec.policy import Stage
from tests.routers.ingresses import NEW, OLD, layout
from tests.routers.test_contract import WEIGHTS, own_route
from tests.support.documents import SHOP, policy, problem, resolved, routed

PATTERN = {"header": {"name": "X-Team", "regex": "a|b"}}
GATEWAY = {"gateway": {"name": "web"}}


def stage(**match):
    return Stage.model_validate({"replicas": 1} | match)


def staged(route, **match):
    return [routed(route, policy="careful"), policy(stages=[{"replicas": 1} | match])]


@pytest.mark.parametrize(
    ("cookie", "hits", "misses"),
    [
        ({"value": "1"}, ["a.b=1", "c=2; a.b=1; d=3", "c=2;a.b=1"], ["a.b=12", "xa.b=1", "axb=1"]),
        ({"value": ".*)|(x"}, ["a.b=.*)|(x"], ["a.b=y", "x", "c=a.b=.*)|(x"]),
        ({"regex": "^x.*z|y$"}, ["a.b=x-z; c=1", "a.b=y"], ["a.b=x; c=z", "y", "a.b=yy"]),
    ],
)
def test_a_cookie_is_matched_whole_and_alone(cookie, hits, misses):
    _, expression, _ = stage(cookie={"name": "a.b"} | cookie).match
    assert [each for each in hits + misses if re2.search(expression, each)] == hits


@pytest.mark.parametrize(
    ("match", "reason"),
    [
        ({"header": {"name": "a"}}, "needs either a value or a regex"),
        ({"header": {"name": "a", "value": "b", "regex": "b"}}, "needs either"),
        ({"header": {"name": "a", "regex": "(?=b)"}}, "header.regex: is not a regular expression"),
        ({"header": {"name": "a", "regex": "b)|(c"}}, "RE2's syntax"),
        ({"header": {"name": "a", "regex": r"\Qb"}}, "put a backslash"),
        ({"header": {"name": "a", "regex": "b\nc"}}, "one line"),
        ({"cookie": {"name": "a=", "value": "b"}}, "must be a cookie's name"),
        ({"cookie": {"name": "a", "value": "b; c=d"}}, "ends a cookie"),
        ({"cookie": {"name": "a", "regex": r"\S+"}}, r"\S can match the ;"),
        ({"cookie": {"name": "a", "regex": "^b$|^c$"}}, "remove the $"),
        ({"cookie": {"name": "a", "value": "b"}} | PATTERN, "remove one"),
    ],
)
def test_a_wrong_match_is_refused(match, reason):
    assert reason in problem(staged(GATEWAY, **match))


def test_an_exact_header_is_stored_as_it_always_was_and_an_expression_is_read_back():
    exact = stage(header={"name": "a", "value": "b"})
    assert exact.model_dump()["header"] == {"name": "a", "value": "b"}
    assert "cookie" not in exact.model_dump()
    assert Stored(header=exact.match).model_dump(mode="json")["header"] == ["a", "b"]
    text = Stored(header=stage(**PATTERN).match).model_dump_json()
    assert Stored.model_validate_json(text).header == ("X-Team", "^(?:a|b)$", "regex")


def test_gateway_api_and_istio_get_an_anchored_expression_in_our_routes_and_the_users():
    service = resolved([routed(GATEWAY, {"router": "istio"})])
    made = {
        x["kind"]: x
        for x in traffic_objects(service, layout(service, {OLD: 100, NEW: 0}, **PATTERN))
    }
    routing = HeaderMirrorRouting(NEW, stage(**PATTERN).match)
    theirs = {
        x: split(own_route(x), SHOP, WEIGHTS, routing) for x in ("HTTPRoute", "VirtualService")
    }
    for routes in (made, theirs):
        assert routes["HTTPRoute"]["spec"]["rules"][-1]["matches"][0]["headers"] == [
            {"type": "RegularExpression", "name": "X-Team", "value": "^(?:a|b)$"}
        ]
        (match,) = routes["VirtualService"]["spec"]["http"][0]["match"]
        assert match == {"headers": {"x-team": {"regex": "^(?:a|b)$"}}}
    for kind, live in theirs.items():
        assert split(live, SHOP, WEIGHTS) == split(own_route(kind), SHOP, WEIGHTS)


@pytest.mark.parametrize(
    ("test", "rules"), [({"exact": "a"}, 2), ({"exact": "c"}, 1), ({"prefix": "a"}, 1)]
)
def test_an_istio_rule_that_tests_the_same_header_is_never_widened(test, rules):
    own = own_route("VirtualService")
    match = own["spec"]["http"][0]["match"] = [{"headers": {"x-team": test}}]
    live = split(own, SHOP, WEIGHTS, HeaderMirrorRouting(NEW, stage(**PATTERN).match))
    assert [rule["match"] for rule in live["spec"]["http"]] == [match] * rules


def test_a_router_that_cannot_match_says_why():
    cookie = {"name": "a", "value": "b"}
    assert "a cookie is matched as a header" in problem(
        staged({"router": "traefik"}, cookie=cookie)
    )
    name = "templates/routers/ingress-nginx.yaml"
    files = {"a.yaml": staged({"router": "ingress-nginx"}, **PATTERN)}
    assert resolved(files).policy.stages
    files[name] = (bundled("examples-repo") / name).read_text()
    assert "never reads `route.header.regex`" in problem(files)
