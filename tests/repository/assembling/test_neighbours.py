"""Whatever names or selects something that a service replaces still reaches it, or is reported."""

from dataclasses import replace

import pytest

from reconciler.core import labels
from reconciler.core.objects import ServiceKey
from reconciler.render.attached import inheriting
from reconciler.render.manifests import midway_layout, traffic_objects
from reconciler.routers.common.split import split
from tests.support.analyses import metric, template
from tests.support.documents import (
    SHOP,
    deployment,
    document,
    load,
    policy,
    problem,
    rendered,
    resolved,
    routed,
    service,
    text,
    valid,
)
from tests.support.knative import ksvc
from tests.support.neighbours import KNATIVE, SCRAPED, argo_rollout, monitor, scaler, trigger

NEW = "f" * 10
READER = service(workloadRef={"name": "work"})
SCALED = service(workloadRef={"name": "work"}, autoscaling={"class": "hpa"})
WORK = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "work"}


def kinds(files):
    return {key.kind for key in load(files).objects}


def test_a_trigger_calls_the_service_that_stands_for_a_knative_one():
    (made,) = rendered([ksvc(), trigger("shop")], "Trigger")
    ref = {"apiVersion": "v1", "kind": "Service", "name": "shop"}
    assert made["spec"]["subscriber"] == {"ref": ref, "uri": "/orders"}
    assert rendered([ksvc(), trigger("elsewhere")], "Trigger") == [trigger("elsewhere")]


def test_an_autoscaler_sizes_the_service_or_is_refused():
    (made,) = rendered([deployment("work"), SCALED, scaler("work")], "ScaledObject")
    assert made["spec"]["scaleTargetRef"] == {
        "apiVersion": labels.API_VERSION,
        "kind": "ServiceRollout",
        "name": "shop",
        "envSourceContainerName": "app",
    }
    assert "give shop `autoscaling: {class: hpa}`" in problem(
        [deployment("work"), READER, scaler("work")]
    )
    assert rendered([deployment("work"), service(), scaler("work")], "ScaledObject") == [
        scaler("work")
    ]


def test_a_broken_file_does_not_lead_them_back_to_what_is_not_there():
    assert not kinds([text(ksvc()) + "a: [\n", trigger("shop")])
    assert not kinds([deployment("work"), text(SCALED) + "a: [\n", scaler("work")])


@pytest.mark.parametrize(
    "body",
    [
        {"spec": {"targetRef": WORK}},
        {"spec": {"subject": KNATIVE | {"name": "shop"}}},
        {"spec": {"args": ["kubectl rollout restart deployment/work"]}},
        {"spec": {"expr": 'kube_deployment_status_replicas{deployment="work"} == 0'}},
        {"rules": [{"resources": ["deployments/scale"], "resourceNames": ["work"]}]},
    ],
)
def test_any_other_mention_is_reported(body):
    other = document("example.com/v1", "Thing", "thing", **body)
    cart = service("cart", workloadRef={"name": "work"})
    (notice,) = valid([deployment("work"), cart, ksvc(), other]).notices
    assert (notice.place.path, "own Deployments replace" in notice.message) == ("3.yaml", True)
    assert not valid([deployment("work"), other]).notices


def test_a_rollout_that_stays_with_argo_gets_its_templates_and_no_others():
    outer = template("outer", metrics=[metric("own")], templates=[{"templateName": "inner"}])
    templates = [outer, template("inner", metrics=[metric()]), template("ours", metrics=[metric()])]
    made = rendered([argo_rollout("outer"), templates], "AnalysisTemplate")
    assert made == templates[:2]


def test_argo_may_run_a_template_that_we_cannot():
    spend = template("spend", metrics=[metric(provider={"wavefront": {"query": "ts(spend)"}})])
    assert rendered([[argo_rollout("spend"), spend]], "AnalysisTemplate") == [spend]
    assert "wavefront" in problem([spend])
    ours = [service(policy="careful"), policy(analysis=[{"templateName": "spend"}])]
    assert "wavefront" in load([argo_rollout("spend"), spend, ours]).broken[SHOP].message


def midway(files, selected):
    shop = resolved(files)
    layout = replace(midway_layout(shop, [NEW]), selected=shop.revision if selected else "")
    made = inheriting(shop, traffic_objects(shop, layout))
    return {x["metadata"]["name"]: x for x in made if x["kind"] == "Service"}


@pytest.mark.parametrize("routes", [[], [{"gateway": {"name": "web"}}]])
@pytest.mark.parametrize(
    "watcher",
    [
        monitor(),
        monitor(matchExpressions=[{"key": "scrape", "operator": "Exists"}]),
        monitor("monitoring", {"namespaceSelector": {"any": True}}),
    ],
)
def test_a_monitor_finds_each_pod_once_even_with_no_traffic(watcher, routes):
    shop = routed(*routes, previewService="next")
    shop["metadata"]["labels"] = SCRAPED | {"team": "tills"}
    for has_no_traffic in (True, False):
        made = midway([shop, watcher], has_no_traffic)
        marks = {name: each["metadata"]["labels"] for name, each in made.items()}
        found = {name for name in marks if "scrape" in marks[name]}
        assert found == ({"shop", f"shop-{NEW}"} if has_no_traffic else {"shop"})
        assert all("team" in each for each in marks.values())
    assert resolved([shop, monitor("monitoring")]) == resolved([shop])


def test_other_services_follow_the_gates_and_keep_all_else():
    spec = {"selector": {"app": "shop"}, "type": "NodePort", "ports": [{"port": 9100}]}
    metrics, shop = (
        document("v1", "Service", "metrics", spec=spec),
        routed(otherServices=["metrics"]),
    )
    made = midway([shop, metrics], selected=True)
    assert made["metrics"]["spec"] == spec | {"selector": made["shop"]["spec"]["selector"]}
    assert not kinds([shop, metrics]) | kinds([text(shop) + "a: [\n", metrics])
    assert "otherServices[0]: the repository has no Service shop/metrics" in problem([shop])
    cart = routed(otherServices=["metrics"]) | {"metadata": {"name": "cart", "namespace": "shop"}}
    assert ServiceKey("shop", "cart") in load([shop, cart, metrics]).broken


def test_a_stable_rule_meets_a_revision_only_once_that_has_all_traffic():
    def own(listed):
        rules = [{"name": x, "route": [{"destination": {"host": "shop"}}]} for x in ("pay", "rest")]
        made = document("networking.istio.io/v1", "VirtualService", "edge", spec={"http": rules})
        made["metadata"]["annotations"] = {labels.STABLE_RULES: listed}
        return made

    route, old = own("pay"), "a" * 10
    for percent, paying in ((0, 0), (25, 0), (100, 100), (0, 0)):
        route = split(route, SHOP, {old: 100 - percent, NEW: percent}, stable=old)
        shares = [rule["route"][1]["weight"] for rule in route["spec"]["http"]]
        assert shares == [paying, percent]
    assert split(route, SHOP, {}) == own("pay")
    shop = routed({"ref": {"kind": "VirtualService", "name": "edge"}})
    assert "it has no rule 'pai'; did you mean 'pay'" in problem([shop, own("pai")])
