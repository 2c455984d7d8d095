import json

import pytest

from reconciler.render.manifests import traffic_objects
from reconciler.render.pools import divided
from reconciler.routers.alb import forward_action, target_group
from reconciler.routers.common.split import split
from reconciler.routers.common.status import router_delay
from tests.routers.ingresses import ALB, NEW, OLD, alb_shares, layout, own_ingress
from tests.support.documents import SHOP, policy, problem, resolved, routed

MADE = {"router": "alb", "hosts": ["shop.test"]}
REF = {"router": "alb", "ref": {"kind": "Ingress", "name": "web"}}
BY_ACTION = {"name": "use-annotation"}
STICKY = {"enabled": True, "durationSeconds": 60}


def own(others=0, **annotations):
    groups = [target_group(x, 80, 100) for x in ["shop", *(f"cart-{i}" for i in range(others))]]
    marks = {"target-type": "ip", "actions.root": forward_action(groups, STICKY)} | annotations
    paths = {"/cart": ("cart", {"number": 80}), "/": ("root", BY_ACTION)}
    return own_ingress(paths, {ALB + name: value for name, value in marks.items() if value})


def ingress(route, weights, mine=None, **match):
    mine = mine or own()
    service = resolved([routed(route), *[mine] * ("ref" in route)])
    at = layout(service, weights, **match)
    made = [each for each in traffic_objects(service, at) if each["kind"] == "Ingress"]
    return made[0] if made else divided(mine, service, at)


both = pytest.mark.parametrize("route", [MADE, REF], ids=["made", "ref"])


@both
@pytest.mark.parametrize("new", [0, 5, 100])
def test_the_action_has_the_weights_and_names_a_revision_that_has_no_traffic(route, new):
    found = ingress(route, {OLD: 100 - new, NEW: new})
    assert alb_shares(found) == {f"shop-{OLD}": 100 - new, f"shop-{NEW}": new}
    assert found["metadata"]["annotations"][f"{ALB}target-type"] == "ip"
    assert router_delay(found, resolved([routed(MADE)]).policy) == 30


@both
@pytest.mark.parametrize(
    ("match", "hit", "miss"),
    [
        ({"header": {"name": "x", "value": '"}],\\'}}, '"}],\\', "a"),
        ({"header": {"name": "x", "value": "a*"}}, "a*", "ab"),
        ({"header": {"name": "x", "regex": "a|b+"}}, "bb", "ab"),
        ({"cookie": {"name": "a", "value": "1"}}, "c=2; a=1", "a=12"),
    ],
)
def test_a_match_comes_before_the_weights_and_stays_text(route, match, hit, miss):
    found, name = (
        ingress(route, {OLD: 100, NEW: 0}, **match),
        "x" if "header" in match else "cookie",
    )
    assert alb_shares(found, headers={name: hit}) == {f"shop-{NEW}": 100}
    assert alb_shares(found, headers={name: miss})[f"shop-{OLD}"] == 100


def test_a_match_keeps_the_users_conditions_and_transforms_and_leaves_no_trace():
    staff = {"httpHeaderName": "staff", "values": ["yes"]}
    conditions = json.dumps([{"field": "http-header", "httpHeaderConfig": staff}])
    mine = own(**{"conditions.root": conditions, "transforms.root": "[1]"})
    live = ingress(REF, {OLD: 100, NEW: 0}, mine, header={"name": "x", "value": "1"})
    assert alb_shares(live, headers={"x": "1"}) == {}
    assert alb_shares(live, headers={"x": "1", "staff": "yes"}) == {f"shop-{NEW}": 100}
    assert alb_shares(live, "/cart", {"x": "1"}) == {"cart": 100}
    assert list(live["metadata"]["annotations"].values()).count("[1]") == 2
    back = split(live, SHOP, {})
    assert back["spec"] == mine["spec"]
    assert back["metadata"]["annotations"].keys() == mine["metadata"]["annotations"].keys()
    assert json.loads(back["metadata"]["annotations"][f"{ALB}actions.root"])["forwardConfig"] == {
        "targetGroups": [{"serviceName": "shop", "servicePort": "80"}],
        "targetGroupStickinessConfig": STICKY,
    }


@pytest.mark.parametrize(
    ("documents", "reason"),
    [
        ([routed(REF), own(**{"target-type": ""})], "target-type: ip"),
        ([routed(REF), own(others=4)], "would need 6 target groups"),
        ([routed(REF), own(**{"actions.root": "{"})], "no backend of"),
        (
            [
                routed(REF),
                own_ingress({"/": ("shop", {"number": 80})}, {f"{ALB}target-type": "ip"}),
            ],
            "name a forward action instead",
        ),
        ([routed(MADE, service={"annotations": {f"{ALB}auth-type": "oidc"}})], "to the Ingress"),
        ([routed(MADE | {"options": {"annotations": {f"{ALB}target-type": "instance"}}})], "be ip"),
        (
            [
                routed(MADE, policy="careful"),
                policy(stages=[{"replicas": 1, "cookie": {"name": "a", "value": "b" * 120}}]),
            ],
            "an ALB's may have 128",
        ),
    ],
)
def test_what_the_load_balancer_would_refuse_or_leave_unguarded_is_refused(documents, reason):
    assert reason in problem(documents)
