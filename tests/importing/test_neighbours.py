"""What led to a workload, measured it or restarted it still does after an import, or is listed."""

import re

import pytest

from reconciler.core import labels
from reconciler.core.objects import ServiceKey
from reconciler.routers.common.split import split
from reconciler.spec.tags import fill
from tests.importing.test_import import Outcome, given
from tests.support.analyses import template
from tests.support.documents import document, pod, rendered, valid
from tests.support.neighbours import SCRAPED, monitor

TILL, OLD, NEW = ServiceKey("shop", "till"), "a" * 10, "f" * 10
APP = {"app": "till"}
ISTIO = {"istio": {"virtualService": {"name": "edge", "routes": ["public"]}}}
BOTH = {"stableService": "till", "canaryService": "till-next"}


def marked(manifest, **metadata):
    return manifest | {"metadata": manifest["metadata"] | metadata}


def workload(kind="Deployment", name="till", **container):
    spec = {"replicas": 4, "template": pod(**container) | {"metadata": {"labels": APP}}}
    return document("apps/v1", kind, name, spec=spec)


def rollout(*steps, **canary):
    made = workload("Rollout") | {"apiVersion": "argoproj.io/v1alpha1"}
    made["spec"]["strategy"] = {"canary": canary | {"steps": list(steps or [{"setWeight": 25}])}}
    return made


def front(name="till", port=80, selector=APP, **spec):
    ports = [{"name": "http", "port": port, "targetPort": 8080}]
    return document("v1", "Service", name, spec={"selector": selector, "ports": ports} | spec)


def to(*hosts):
    weights = zip((x.partition("/") for x in hosts), (100, 0), strict=False)
    return [
        {"destination": {"host": host} | ({"subset": subset} if subset else {}), "weight": weight}
        for (host, _, subset), weight in weights
    ]


def edge(name="edge", **rules):
    http = [{"name": name, "route": route} for name, route in rules.items()]
    return document("networking.istio.io/v1", "VirtualService", name, spec={"http": http})


def selectors(found):
    made = rendered([found.documents], "Service")
    return {each["metadata"]["name"]: each["spec"]["selector"] for each in made}


def test_a_canary_service_is_the_preview_though_no_stable_one_is_named():
    found = Outcome([rollout(canaryService="till-next"), front("till-next"), front()])
    assert (found.service["metadata"]["name"], found.spec["previewService"]) == (
        "till",
        "till-next",
    )
    alone = Outcome([rollout(canaryService="till-next"), front("till-next")])
    assert alone.spec == found.spec


def test_a_preview_service_keeps_what_it_had():
    preview = marked(front("till-next", type="LoadBalancer"), labels=SCRAPED)
    found = Outcome([rollout(**BOTH), front(), preview])
    (made,) = (x for x in rendered([found.documents], "Service") if "type" in x["spec"])
    assert (made["metadata"]["name"], made["metadata"]["labels"]["scrape"]) == ("till-next", "shop")


def test_every_service_of_the_pods_follows_the_gates_and_the_one_for_requests_leads():
    found = Outcome([workload(), front("till-metrics", 9100), front("till-web", 443)])
    assert found.service["metadata"]["name"] == "till-web"
    selected = selectors(found)
    assert selected["till-metrics"] == selected["till-web"]
    assert selected["till-web"][labels.SERVICE] == "till-web"
    routed = Outcome([workload(), front(), front("api"), edge(public=to("api"))])
    assert (routed.spec["otherServices"], len(routed.spec["routes"])) == (["till"], 1)


def test_a_service_of_the_pods_that_a_controller_had_labelled_goes_on_reaching_them():
    stable = rollout(stableMetadata={"labels": {"role": "stable"}})
    found = Outcome([stable, front(), front("safe", selector={"role": "stable"})])
    assert found.spec["otherServices"] == ["safe"]
    found = Outcome([*given("flagger"), front("stats", selector={"app": "cart-primary"})])
    assert found.spec["otherServices"] == ["stats"]


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "ReplicaSet"])
def test_a_service_that_reaches_other_pods_too_still_does(kind):
    found = Outcome([workload(), front(), workload(kind, "disk")])
    assert selectors(found) == {"till": APP}
    assert f"selects the pods of {kind} shop/disk too" in found.notes
    assert "ports" in Outcome([workload(), front(), workload("Job", "once")]).spec


def test_a_monitor_finds_one_service():
    found = Outcome([workload(), marked(front(), labels=SCRAPED), monitor()])
    made = rendered([found.documents], "Service")
    assert [x["metadata"]["name"] for x in made if "scrape" in x["metadata"]["labels"]] == ["till"]


def shares(found, name="edge"):
    """The new revision's percent of each rule, at a stage of 25%."""
    (route,) = (x for x in found.all("VirtualService") if x["metadata"]["name"] == name)
    return {
        rule["name"]: sum(x["weight"] for x in rule["route"] if NEW in x["destination"]["host"])
        for rule in split(route, TILL, {OLD: 75, NEW: 25}, stable=OLD)["spec"]["http"]
    }


def test_only_the_rules_that_argo_divided_meet_a_new_revision():
    rules = {"pay": to("till"), "idle": to("till", "till-next"), "public": to("till", "till-next")}
    routes = [edge(**rules), edge("inner", **{"reads, writes": to("till")})]
    found = Outcome([rollout(**BOTH, trafficRouting=ISTIO), front(), front("till-next"), *routes])
    assert shares(found) == {"pay": 0, "idle": 0, "public": 25}
    assert shares(found, "inner") == {"reads, writes": 0}


def test_likewise_with_subsets():
    subsets = {"name": "till", "stableSubsetName": "old", "canarySubsetName": "new"}
    routing = {"istio": ISTIO["istio"] | {"destinationRule": subsets}}
    route = edge(pay=to("till/old"), testers=to("till/new"), public=to("till/old", "till/new"))
    found = Outcome([rollout(trafficRouting=routing), front(), route])
    assert shares(found) == {"pay": 0, "testers": 0, "public": 25}
    assert found.one("VirtualService")["http"][1]["route"] == to(found.spec["previewService"])


def analysed(query, routing=ISTIO, **args):
    metrics = [{"name": "m", "provider": {"prometheus": {"address": "http://p", "query": query}}}]
    inner = template("inner", metrics=metrics, args=[{"name": name} for name in args])
    outer = template("outer", templates=[{"templateName": "inner"}], metrics=[])
    step = {"templates": [{"templateName": "outer"}]}
    step["args"] = [{"name": name, "value": value} for name, value in args.items()]
    till = rollout({"setWeight": 25}, {"analysis": step}, **BOTH, trafficRouting=routing)
    routes = [edge(public=to("till", "till-next"))] * (routing == ISTIO)
    return Outcome([till, front(), front("till-next"), inner, outer, *routes])


@pytest.mark.parametrize(
    ("written", "args", "seen", "unseen"),
    [
        ('destination_service="till-next.shop.svc"', {}, f"till-{NEW}.shop.svc", "till.shop.svc"),
        ('destination_service=~"{{args.a}}"', {"a": "till-next.*"}, f"till-{NEW}.x", "till-next"),
        ('destination_service_name="{{args.a}}-next"', {"a": "till"}, f"till-{NEW}", "till-next"),
        ('destination_service_name="till"', {}, f"till-{OLD}", f"till-{NEW}"),
        ('destination_workload="till"', {}, f"till-{NEW}", "till-other"),
        ('destination_service="till.other.svc"', {}, "till.other.svc", f"till-{OLD}.other.svc"),
        ('destination_service_name="till-nextdoor"', {}, "till-nextdoor", f"till-{NEW}door"),
        ('app="till"', {}, "till", f"till-{OLD}"),
    ],
)
def test_an_analysis_measures_what_it_did(written, args, seen, unseen):
    found = analysed(f"requests{{{written}}}", **args)
    (analysis,) = valid([found.documents]).services[TILL].service.analyses.values()
    names = {"revision-name": f"till-{NEW}", "baseline-name": f"till-{OLD}"}
    query = fill(analysis.metrics[0].provider["prometheus"]["query"], names | args)
    is_pattern, text = re.search('=(~?)"(.*)"', query).groups()
    pattern = text if is_pattern else re.escape(text)
    assert re.fullmatch(pattern, seen) and not re.fullmatch(pattern, unseen)


def test_one_that_could_measure_nothing_becomes_an_approval():
    found = analysed('nginx_ingress_controller_requests{service="till-next"}', {"nginx": {}})
    assert found.stages == [{"traffic": 25, "approval": True}]
    assert "counts requests to till-next, which no route will send" in found.notes
    *others, metric = given("flagger")
    metric["spec"]["query"] = 'errors{app="{{ target }}"}'
    assert "the label app will not tell revisions apart" in Outcome([*others, metric]).notes


def test_an_experiment_that_cannot_run_as_written_waits_for_a_person():
    trial = {"name": "trial", "specRef": "canary"}
    endless = Outcome([rollout({"experiment": {"templates": [trial]}})])
    assert endless.stages == [{"traffic": 0, "replicas": 1, "approval": True}]
    step = {"duration": "5m", "templates": [trial | {"weight": 10}]}
    unrouted = Outcome([rollout({"experiment": step})])
    assert unrouted.stages == [
        {"traffic": 0, "experiment": step | {"templates": [trial]}, "approval": True}
    ]
    assert "an experiment's weight needs a route" in unrouted.notes


def test_pods_still_restart_when_a_secret_changes():
    sources = [{"secretRef": {"name": "keys"}}, {"configMapRef": {"name": "settings"}}]
    config, keys = document("v1", "ConfigMap", "settings"), [{"kind": "Secret", "name": "keys"}]
    till = marked(workload(envFrom=sources), annotations={"reloader.stakater.com/auto": "true"})
    found = Outcome([till, config])
    assert (found.spec["restartOn"], found.notes) == (keys, "")
    canary, cart, *_ = given("flagger")
    cart["spec"]["template"]["spec"]["containers"][0]["envFrom"] = sources
    assert Outcome([canary, cart, config]).spec["restartOn"] == keys


@pytest.mark.parametrize(
    ("spec", "note"),
    [
        ({"targetRef": {"kind": "Deployment", "name": "cart"}}, "names Deployment shop/cart"),
        ({"podSelector": {"matchLabels": {"app": "cart-primary"}}}, "names cart-primary"),
        ({"query": 'requests{destination_service="cart.shop.svc"}'}, "measures by a name"),
        ({"podTargetLabels": ["rollouts-pod-template-hash"]}, "use reconciler.dev/revision"),
    ],
)
def test_whatever_else_names_it_is_listed(spec, note):
    notes = Outcome([*given("flagger"), document("example.com/v1", "Thing", "x", spec=spec)]).notes
    assert re.search(f"Thing shop/x: spec.*{note}", notes)


def test_a_hook_that_runs_nothing_is_kept_and_one_that_runs_is_listed():
    hook = {"annotations": {"argocd.argoproj.io/hook": "PreSync"}}
    config = marked(document("v1", "ConfigMap", "settings"), **hook)
    job = workload("Job") | {"metadata": {"generateName": "migrate-", **hook}}
    found = Outcome([workload(envFrom=[{"configMapRef": {"name": "settings"}}]), config, job])
    assert found.all("ConfigMap") == [document("v1", "ConfigMap", "settings")]
    assert "Job default/migrate: is left out" in found.notes


def test_a_credential_outside_a_secret_is_pointed_out_and_not_quoted():
    values = {"DB_PASSWORD": "hunter2", "DB": "pg://me:hunter2@db", "API_TOKEN": "$(OTHER)"}
    notes = Outcome([workload(env=[{"name": k, "value": v} for k, v in values.items()])]).notes
    assert re.findall(r"env\[(\d)\].value: looks like a credential", notes) == ["0", "1"]
    assert "hunter2" not in notes
