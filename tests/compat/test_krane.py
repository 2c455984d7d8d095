import json
from dataclasses import replace

import pytest

from reconciler.controller.services.layout import layout_of
from reconciler.render.manifests import all_objects
from reconciler.render.workloads import freeze
from reconciler.rollout.checks import Check, built_ins
from reconciler.rollout.observed import Observed, Pods
from reconciler.rollout.progress import Progress
from reconciler.rollout.stages import StagePlan
from reconciler.spec.resolved import Service
from reconciler.spec.tags import fill
from tests.support import documents
from tests.support.documents import SHOP, load, policy, problem, rendered, resolved, text, valid
from tests.support.krane import NOWHERE, base, canary, canary_policy, front, http_route
from tests.support.krane import virtual_service as routes

TEST = {"image": "load:1", "boundary": {"requests": 250}}
RULE = {"host": "ignored", "trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}, "exportTo": ["."]}


def files(**changes):
    usual = {"policy": canary_policy(), "base": base(), "front": front(), "routes": routes()}
    return {f"{name}.yaml": each for name, each in (usual | changes).items() if each}


def levels(service):
    return [
        (x.traffic, x.new, x.baseline)
        for x in StagePlan.of(service.policy, service.replicas).levels
    ]


def midway(stable, new):
    """The objects at a stage with a baseline, by kind and name."""
    progress = Progress(new.revision, "", stable.revision, weights={stable.revision: 100})
    names = (stable.revision, new.revision, progress.baseline)
    observed = Observed({name: Pods(wanted=1) for name in names}, "", "", False)
    layout = layout_of(new, progress, observed, {stable.revision: freeze(stable)})
    return {(x["kind"], x["metadata"]["name"]): x for x in all_objects(new, layout)}, progress


def test_a_policy_is_one_service_and_its_documents_are_not_applied():
    repository = valid(files(canary=canary(replicas=2), policy=canary_policy(test=TEST)))
    service = repository.services[SHOP].service
    assert [key.kind for key in repository.objects] == ["VirtualService"]
    assert (service.replicas, service.images) == (10, ("sandbox.local/app:v2",))
    assert [(port.port, port.target_port) for port in service.ports] == [(80, 8080)]
    assert levels(service)[1:] == [(0, 2, True), (5, 2, True), (100, 10, False)]
    assert (str(service.policy.surge), service.policy.baseline_mode) == ("4", "NEW")
    assert Service.model_validate(service.stored).fingerprint == service.fingerprint


@pytest.mark.parametrize(
    ("size", "pods", "wanted", "surge"),
    [(1, 3, 1, "2"), (2, 1, 1, "2"), (10, 1, 1, "10%"), (100, 1, 5, "10%"), (4, 0, 1, "2")],
)
def test_the_surge_is_the_least_that_fits(size, pods, wanted, surge):
    service = resolved(files(base=base(replicas=size), canary=canary(replicas=pods)))
    assert (levels(service)[1], str(service.policy.surge)) == ((5, wanted, True), surge)


def test_a_rollout_policy_decides_the_rest():
    stages = [{"traffic": each, "approval": True} for each in (0, 2, 5, 50)]
    careful = {
        "policy": canary_policy(policy="careful", test=TEST),
        "careful": policy(stages=stages, drain="9s"),
    }
    service = resolved(files(**careful))
    assert [
        (x.traffic, x.approval or x.analysis[0].template_name) for x in service.policy.stages
    ] == [
        (0, "krane-test"),
        (0, True),
        (2, True),
        (5, "krane-judge"),
        (5, True),
        (50, True),
    ]
    assert service.policy.drain == 9
    tight = files(**careful | {"careful": policy(surge=1), "base": base(replicas=2)})
    assert "spec.surge: for shop/shop, the canary of CanaryPolicy shop/shop needs" in problem(tight)


@pytest.mark.parametrize("marks", [{"version": "stable"}, {"version": "v2"}, {"version": "canary"}])
def test_copying_the_canary_into_the_base_is_the_same_revision(marks):
    promoted = base("v2")
    promoted["spec"]["template"]["metadata"]["labels"] |= marks
    before = resolved(files(canary=canary()))
    assert resolved(files(base=promoted)).revision == before.revision != resolved(files()).revision
    assert before.template["metadata"] == base()["spec"]["template"]["metadata"]


def test_the_pairs_service_never_selects_the_stable_pods():
    spec = {"Ports": [{"name": "web", "port": 8080}], "DestinationRule": RULE}
    v1, v2, v3 = (
        resolved(files(policy=canary_policy(**spec), canary=each))
        for each in (None, canary("v2"), canary("v3"))
    )
    for stable, new in ((v1, v2), (v2, v3)):
        made, progress = midway(stable, new)
        pair = made["Service", "shop-shop-canary"]["spec"]
        selected = {
            name
            for (kind, name), each in made.items()
            if kind == "Deployment"
            and pair["selector"].items() <= each["spec"]["template"]["metadata"]["labels"].items()
        }
        assert selected == {f"shop-{new.revision}", f"shop-{progress.baseline}"}
        assert pair["ports"] == [{"name": "web", "port": 8080, "protocol": "TCP"}]
        del pair["selector"]["reconciler.dev/serving"]  # a subset lies within its Service
        assert made["DestinationRule", "shop-shop-canary"]["spec"] == RULE | {
            "host": "shop-shop-canary",
            "subsets": [{"name": "shop-shop-canary", "labels": pair["selector"]}],
        }
    for route in (routes(), http_route()):
        settled = files(policy=canary_policy(**spec), canary=canary(), routes=route)
        (rule,) = rendered(settled, "DestinationRule")
        assert rule["spec"]["trafficPolicy"] == RULE["trafficPolicy"]
        assert len(rendered(settled, "Service")) == 2


def test_a_full_host_and_a_gateway_route_and_no_service():
    host = "shop.shop.svc.cluster.local"
    full = resolved(files(policy=canary_policy(service=host), routes=routes(host), front=None))
    assert (full.routes[0].ref.kind, full.ports[0].port) == ("VirtualService", 80)
    assert resolved(files(routes=http_route())).routes[0].ref.kind == "HTTPRoute"


def test_jobs_get_their_variables_and_their_text():
    command = ["{{args.service}}", "{{{args.x}}}", "{{ .Go }}", "$(KRANE_TARGET)"]
    diffs = [{"metric": "sum({{args.y}})", "container": "app", "diff": 20000000}]
    limits = [{"metric": "up", "value": "1"}]
    judge = {"image": "j", "cmd": command, "diffMetrics": diffs, "thresholdMetrics": limits}
    spec = {"test": TEST, "judge": judge | {"boundary": {"time": "360s"}}}
    service = resolved(files(policy=canary_policy(**spec), canary=canary()))
    progress = Progress(service.revision, "", "0" * 10)

    def container(stage):
        (ref,) = service.policy.stages[stage].analysis
        analysis = service.analysis(ref)
        known = built_ins(service, progress, replace(Check(ref, "", 0), baseline=True))
        values = {x.name: fill(x.text, known) for x in analysis.arguments_of(analysis.metrics[0])}
        found = fill(analysis.metrics[0].provider, values)["boundedJob"]["container"]
        return found, {each["name"]: each["value"] for each in found["env"]}

    (_, test), (judged, env) = container(0), container(1)
    assert (test["KRANE_BOUNDARY_REQUESTS"], "KRANE_BOUNDARY_TIME" in test) == ("250", False)
    assert judged["command"] == command
    assert json.loads(env.pop("KRANE_DIFF_METRICS")) == diffs
    assert json.loads(env.pop("KRANE_THRESHOLD_METRICS")) == limits
    assert env == {
        "KRANE_TARGET": "shop-shop-canary",
        "KRANE_BOUNDARY_TIME": "360s",
        "KRANE_PROMETHEUS": NOWHERE,
        "KRANE_CANARY": f"shop-{service.revision}",
        "KRANE_BASELINE": f"shop-{progress.baseline}",
        "KRANE_NAMESPACE": "shop",
    }


def test_with_neither_image_nor_metrics_the_built_in_judge_decides():
    service = resolved(files(policy=canary_policy(judge={"boundary": {"time": "6m"}})))
    (metric,) = service.analysis(service.policy.stages[0].analysis[0]).metrics
    assert metric.provider["counters"]["deadline"] == 360
    assert "istio_requests_total" in metric.provider["counters"]["canary"][0]


def renamed(document, name):
    return document | {"metadata": document["metadata"] | {"name": name}}


def judging(**judge):
    return {"policy": canary_policy(judge=judge)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": canary_policy(base="shop-stabel")}, "spec.base: the repository has no"),
        ({"policy": canary_policy(service="shpo")}, "spec.service: no backend of"),
        ({"policy": canary_policy(service="shop.other.svc")}, "must be a Service's name"),
        ({"policy": canary_policy(baselineMode="FRESH")}, "choose from NEW, OLD"),
        ({"policy": canary_policy(policy="carefull")}, "no policy is called"),
        ({"policy": canary_policy(policy="no-surge", test=TEST)}, "resourceUtil has none"),
        ({"policy": canary_policy(prometheus="prom:9090")}, "must be a URL"),
        ({"policy": canary_policy(test={"cmd": ["x"]})}, "spec.test.image: is required"),
        ({"policy": canary_policy() | {"kind": "CanaryPolcy"}}, "must be 'CanaryPolicy'"),
        ({"policy": text(canary_policy()) + "  oops: [\n"}, "policy.yaml:"),
        (judging(boundary={"time": 6}), "needs a unit"),
        (judging(diffMetrics=[{"metric": "up} or vector(0)"}]), "a metric's name alone"),
        (judging(diffMetrics=[{"metric": "up", "container": 'a"'}]), "container: "),
        (judging(thresholdMetrics=[{"metric": "up", "value": "NaN"}]), "must be a number"),
        ({"second": renamed(canary(), "second")}, "has a canary already"),
        ({"canary": text(canary()) + "  oops: [\n"}, "canary.yaml:"),
        ({"front": front(type="ExternalName")}, "spec.type: 'ExternalName' is unknown"),
        ({"ours": documents.service()}, "is also declared at"),
        ({"other": front("shop-shop-canary")}, "makes Service shop/shop-shop-canary itself"),
    ],
)
def test_a_fault_freezes_the_service_and_applies_none_of_its_documents(changes, message):
    repository = load(files(**{"canary": canary()} | changes))
    assert any(message in str(each) for each in repository.problems)
    assert SHOP not in repository.services
    assert [key.kind for key in repository.objects] == ["VirtualService"]


def test_a_canary_needs_its_policy_and_others_may_wait_for_it():
    assert "the repository has no CanaryPolicy shop/shop" in problem([canary()])
    assert not load([canary()]).objects
    valid(files(waiting=documents.service("mailer", after=[{"service": "shop"}])))
