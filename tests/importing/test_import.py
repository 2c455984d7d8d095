"""`reconciler import` on files, as a person runs it."""

import copy
import io
import json
import random
import sys
from pathlib import Path

import pytest

from reconciler.core.errors import BadInput
from reconciler.importing.inventory import source_of
from reconciler.importing.translate import translate
from reconciler.spec.reader import read_documents
from tests.support.commands import reconciler

GIVEN = Path(__file__).parent / "given"
CANARY = ("spec", "strategy", "canary")


def parsed(text):
    return [each.value for each in read_documents(text.encode(), "")]


def given(name):
    return parsed((GIVEN / f"{name}.yaml").read_text())


def inside(value, *path):
    for step in path:
        value = value[step]
    return value


class Outcome:
    def __init__(self, manifests):
        imported = translate(source_of(each, "default") for each in manifests)
        assert not imported.problems()
        self.documents = [each for text in imported.files.values() for each in parsed(text)]
        self.notes = "\n".join(map(str, imported.notes))
        self.service = self.all("Service", "reconciler.dev/v1beta1")[0]
        self.spec = self.service["spec"]

    def all(self, kind, version=""):
        return [x for x in self.documents if x["kind"] == kind and version in x["apiVersion"]]

    def one(self, kind):
        (found,) = self.all(kind)
        return found["spec"]

    @property
    def stages(self):
        return self.one("RolloutPolicy")["stages"]


def test_a_folder_becomes_files_that_validate_and_none_is_overwritten(tmp_path):
    result = reconciler("import", GIVEN, "--to", tmp_path)
    assert "Valid: 4 services" in reconciler("validate", tmp_path).out
    place = f"{GIVEN}/canary-rollout.yaml:6:3: Rollout shop/shop: spec.revisionHistoryLimit: Git"
    assert place in result.err
    assert result.err.splitlines()[-5:] == [
        "$ kubectl delete -n shop canary.flagger.app/cart --cascade=orphan",
        "$ kubectl delete -n shop service/cart-canary horizontalpodautoscaler/cart-primary",
        "$ kubectl delete -n shop rollout.argoproj.io/shop --cascade=orphan",
        "$ kubectl label -n default horizontalpodautoscaler.autoscaling/shop configmap/settings "
        "reconciler.dev/owner=OWNER",
        "$ kubectl label -n shop horizontalpodautoscaler.autoscaling/cart "
        "virtualservice.networking.istio.io/edge virtualservice.networking.istio.io/cart "
        "reconciler.dev/owner=OWNER",
    ]
    written = {path: path.read_text() for path in tmp_path.rglob("*.yaml")}
    assert "hunter2" not in result.err + "".join(written.values())

    (tmp_path / "shop/cart.yaml").write_text("mine")
    (tmp_path / "default/shop.yaml").unlink()
    assert "would overwrite" in reconciler("import", GIVEN, "--to", tmp_path, code=2).err
    assert (tmp_path / "shop/cart.yaml").read_text() == "mine"
    assert not (tmp_path / "default/shop.yaml").exists()


def test_a_deployment_from_stdin_brings_its_service_route_and_hpa(monkeypatch):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": given("deployment")})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(listed.encode("utf-16"))))
    config, service, hpa = parsed(reconciler("import", "-", "-n", "sales").out)
    assert service["metadata"] == {
        "name": "shop",
        "namespace": "sales",
        "labels": {"team": "sales"},
    }
    assert service["spec"] == {
        "adopt": True,
        "autoscaling": {"class": "hpa", "min": 2, "max": 6},
        "overrides": {"surge": 1},
        "ports": [{"name": "http", "port": 80, "targetPort": "http"}],
        "routes": [
            {"gateway": {"name": "web", "namespace": "default"}, "hosts": ["imported.test"]}
        ],
        "template": given("deployment")[0]["spec"]["template"],
    }
    assert hpa["spec"]["scaleTargetRef"]["kind"] == "ServiceRollout"
    assert config["data"] == {"COUNTRY": "NO"}


@pytest.mark.parametrize(
    ("strategy", "overrides"),
    [
        ({}, {"surge": "25%"}),
        ({"type": "Recreate"}, {"strategy": "recreate"}),
        (
            {"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": 2}},
            {"strategy": "resourceUtil", "surge": 2},
        ),
    ],
)
def test_a_deployment_keeps_its_pace(strategy, overrides):
    deployment = given("deployment")[0]
    deployment["spec"]["strategy"] = strategy
    assert Outcome([deployment]).spec["overrides"] == overrides


def test_the_service_that_callers_know_gives_the_name_and_a_richer_route_is_kept():
    deployment, service, route, *_ = given("deployment")
    deployment["metadata"]["name"] = "shop.v2"
    route["spec"]["rules"][0]["backendRefs"].append({"name": "legacy", "port": 80, "weight": 3})
    found = Outcome([deployment, service, route])
    assert found.service["metadata"]["name"] == "shop"
    assert found.spec["adopt"] == {"from": {"kind": "Deployment", "name": "shop.v2"}}
    assert found.spec["routes"] == [{"ref": {"kind": "HTTPRoute", "name": "shop"}}]
    assert [x["weight"] for x in found.one("HTTPRoute")["rules"][0]["backendRefs"]] == [1, 3]


def test_a_service_that_two_deployments_share_stays_theirs():
    deployment, service, *_ = given("deployment")
    twin = deployment | {"metadata": {"name": "twin"}}
    found = Outcome([deployment, twin, service])
    names = [(x["apiVersion"] == "v1", x["metadata"]["name"]) for x in found.all("Service")]
    assert sorted(names) == [(False, "shop-pods"), (False, "twin"), (True, "shop")]


def test_canary_steps_become_stages_in_the_same_order():
    found = Outcome(given("canary-rollout"))
    header = {"name": "X-Canary", "value": "yes"}
    experiment = inside(given("canary-rollout")[0], *CANARY, "steps", 9)
    assert found.stages == [
        {"traffic": 0, "replicas": 1, "header": header, "approval": True},
        {"traffic": 20, "pause": "10m"},
        {"traffic": 20, "analysis": [{"templateName": "errors"}], "approval": True},
        {"traffic": 20} | experiment,
        {"traffic": 50},
    ]
    assert found.one("RolloutPolicy")["analysis"][0]["args"] == [
        {"name": "region", "value": "north"}
    ]
    assert found.spec["adopt"] == {"from": {"kind": "ReplicaSet", "name": "shop-5d8f7c9b6"}}
    assert found.spec["previewService"] == "shop-canary"
    assert found.spec["routes"][0]["options"] == {
        "trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}
    }
    assert found.one("VirtualService")["http"] == [
        {"name": "main", "timeout": "5s", "route": [{"destination": {"host": "shop-stable"}}]}
    ]


def mirror(match):
    return {"setMirrorRoute": {"name": "copy", "percentage": 30, "match": [match]}}


@pytest.mark.parametrize(
    ("canary", "stages", "note"),
    [
        (
            {"steps": [{"setWeight": 50}, {"setWeight": 20}, {"pause": {"duration": "1h"}}]},
            [{"traffic": 50, "pause": "1h"}],
            "steps[1].setWeight: traffic never falls",
        ),
        (
            {"maxSurge": 0, "steps": [{"setWeight": 25}]},
            [{"replicas": "25%"}],
            "traffic moves in whole pods",
        ),
        (
            {"steps": [{"setCanaryScale": {"weight": 100}}, {"pause": {}}]},
            [{"traffic": 0, "replicas": "100%", "approval": True}],
            "`surge` is 100%",
        ),
        (
            {"steps": [{"setCanaryScale": {"replicas": 1}}, {"setWeight": 50}]},
            [{"traffic": 50}],
            "the pods that this share needs",
        ),
        (
            {"trafficRouting": {"maxTrafficWeight": 1000}, "steps": [{"setWeight": 5}]},
            [{"traffic": 1}],
            "whole percents",
        ),
        (
            {"steps": [mirror({"path": {"prefix": "/"}}), {"plugin": {"name": "x"}}]},
            [{"traffic": 0, "replicas": 1, "mirror": "30%", "approval": True}],
            "steps[1]: we have no such step",
        ),
        (
            {"steps": [mirror({"method": {"exact": "GET"}}), {"setWeight": 10}]},
            [{"traffic": 10}],
            "a mirror copies requests of every kind",
        ),
        (
            {"steps": [{"setWeight": 10}, {"analysis": {"templates": [{"templateName": "x"}]}}]},
            [{"traffic": 10, "approval": True}],
            "import the AnalysisTemplate x as well",
        ),
    ],
)
def test_a_step_that_cannot_be_taken_as_written_is_listed(canary, stages, note):
    manifests = given("canary-rollout")
    inside(manifests[0], *CANARY).update(canary)
    found = Outcome(manifests)
    assert found.stages == stages
    assert note in found.notes


def test_the_stable_replica_set_gives_the_template():
    manifests = given("canary-rollout")
    manifests[0]["status"]["currentPodHash"] = "newer"
    template = copy.deepcopy(manifests[0]["spec"]["template"])
    template["spec"]["containers"][0]["image"] = "registry.test/shop:v0"
    running = copy.deepcopy(template)
    running["metadata"]["labels"]["rollouts-pod-template-hash"] = "5d8f7c9b6"
    metadata = {"name": "shop-5d8f7c9b6", "namespace": "shop"}
    head = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata}
    found = Outcome([*manifests, head | {"spec": {"template": running}}])
    assert found.spec["template"] == template
    assert "is in mid-rollout" in found.notes


def test_blue_green_keeps_its_gates_and_a_person_stands_in_for_wavefront():
    manifests = given("blue-green-rollout")
    found = Outcome(manifests)
    smoke = [{"templateName": "smoke", "clusterScope": True}]
    assert found.stages == [
        {"traffic": 0, "replicas": 1, "approval": True, "analysis": smoke},
        {"traffic": 0, "replicas": "100%"},
        {"traffic": 100, "approval": True},
    ]
    assert found.spec["template"] == manifests[1]["spec"]["template"]
    assert found.spec["service"] == {"type": "LoadBalancer"}
    assert not found.all("Deployment") + found.all("AnalysisTemplate")
    assert "the wavefront provider is not supported" in found.notes

    manifests[0]["spec"]["strategy"]["blueGreen"] = {"autoPromotionSeconds": 90}
    assert Outcome(manifests).stages == [{"traffic": 0, "replicas": "100%", "pause": "1m30s"}]


def test_a_flagger_canary_keeps_its_weights_checks_and_route():
    found = Outcome(given("flagger"))
    gate = {"pause": "30s", "analysis": [{"templateName": "cart-checks"}]}
    assert found.stages == [
        {"traffic": 0, "replicas": 1, "analysis": [{"templateName": "cart-pre-rollout"}]},
        {"traffic": 10} | gate,
        {"traffic": 20} | gate,
        {"traffic": 30, "approval": True} | gate,
    ]
    load, rate, duration, queue = found.all("AnalysisTemplate")[0]["spec"]["metrics"]
    assert load["provider"]["web"]["jsonBody"]["metadata"]["cmd"].startswith("hey")
    assert (rate["successCondition"], rate["failureLimit"]) == ("result[0] >= 99", 4)
    assert duration["successCondition"] == "result[0] <= 500"
    assert queue["provider"]["prometheus"]["query"] == (
        'avg_over_time(depth{namespace="{{args.namespace}}",'
        'pod=~"{{args.revision-name}}-.*",queue="orders"}[1m])'
    )
    assert found.spec["adopt"] == {"from": {"kind": "Deployment", "name": "cart-primary"}}
    assert [each["port"] for each in found.spec["ports"]] == [80, 9090]
    assert found.one("VirtualService")["http"][0]["retries"] == {"attempts": 3}


def test_a_canary_whose_last_change_failed_gives_the_running_template():
    canary, target, *_ = given("flagger")
    canary["status"] = {"phase": "Failed"}
    target["spec"]["template"]["spec"]["volumes"] = [{"name": "a", "configMap": {"name": "cart"}}]
    primary = json.loads(json.dumps(target).replace('"cart"', '"cart-primary"'))
    primary["spec"]["replicas"] = 3
    running = copy.deepcopy(target["spec"]["template"])
    target["spec"]["template"]["spec"]["containers"][0]["image"] = "registry.test/cart:broken"
    found = Outcome([canary, target, primary])
    assert found.spec["template"] == running
    assert found.spec["replicas"] == 3
    assert "has not promoted its last change" in found.notes


@pytest.mark.parametrize(
    ("analysis", "stages"),
    [
        (
            {"stepWeights": [5, 50], "stepWeightPromotion": 30},
            [{"traffic": 5, "pause": "1m"}, {"traffic": 50, "pause": "1m"}, {"traffic": 80}],
        ),
        (
            {"iterations": 5, "mirror": True, "mirrorWeight": 20},
            [{"traffic": 0, "replicas": "100%", "mirror": "20%", "pause": "5m"}],
        ),
        (
            {"iterations": 2, "match": [{"headers": {"x-beta": {"exact": "1"}}}]},
            [
                {"traffic": 0, "replicas": "100%", "pause": "2m"}
                | {"header": {"name": "x-beta", "value": "1"}}
            ],
        ),
        (
            {"stepWeight": 50, "maxWeight": 50, "metrics": [{"name": "own", "query": "up"}]},
            [{"traffic": 50, "pause": "1m", "approval": True}],
        ),
    ],
)
def test_flaggers_other_strategies_on_gateway_api(analysis, stages):
    canary, deployment, *_ = given("flagger")
    service = {"port": 80, "hosts": ["cart.test"], "gatewayRefs": [{"name": "web"}]}
    canary["spec"] |= {"provider": "gatewayapi:v1", "service": service, "analysis": analysis}
    found = Outcome([canary, deployment])
    assert found.stages == stages
    assert found.spec["routes"] == [{"gateway": {"name": "web"}, "hosts": ["cart.test"]}]


def test_knative_and_krane_documents_go_on_as_they_are():
    docs = Path(__file__).parents[2] / "docs/integrations"
    pages = ((docs / name).read_text() for name in ("knative.md", "krane.md"))
    knative, krane = (parsed(page.split("```yaml\n")[1].split("```")[0])[0] for page in pages)
    base = given("deployment")[0] | {"metadata": {"name": "till-stable", "namespace": "shop"}}
    imported = translate(source_of(each, "default") for each in (knative, krane, base))
    assert [x for text in imported.files.values() for x in parsed(text)] == [knative, base, krane]


def places_in(value, at=()):
    yield at
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places_in(item, (*at, step))


NAMES = ["deployment", "canary-rollout", "blue-green-rollout", "flagger"]


@pytest.mark.parametrize("name", NAMES)
def test_a_field_that_nobody_knows_is_either_copied_or_listed(name):
    """One is planted in every mapping at once, each with a name of its own."""
    manifests, planted = given(name), []
    for number, manifest in enumerate(manifests):
        if manifest["kind"] in ("Secret", "AnalysisTemplate", "ClusterAnalysisTemplate"):
            continue  # these are taken or left whole
        for at in list(places_in(manifest)):
            if isinstance(holder := inside(manifest, *at), dict):
                planted.append((f"zz{len(planted)}x", number, at))
                holder[planted[-1][0]] = "text"
    imported = translate(source_of(each, "default") for each in manifests)
    text = "".join(imported.files.values())
    listed = [note.subject for note in imported.notes]
    for word, number, at in planted:
        key = source_of(manifests[number], "default").key
        path = "".join(f"[{x}]" if isinstance(x, int) else f".{x}" for x in (*at, word))[1:]
        is_listed = any(f"{key}: {path}".startswith(subject) for subject in listed)
        says_nothing = {"selector", "status", "templateVariables"} & set(at)
        assert word in text or is_listed or says_nothing, (key, path)


def test_no_shape_of_input_gives_a_traceback():
    chance = random.Random(9)
    originals = [given(name) for name in NAMES]
    for _ in range(40):
        manifests = copy.deepcopy(chance.choice(originals))
        manifest = chance.choice(manifests[:1] * 3 + manifests)
        *path, last = chance.choice([at for at in places_in(manifest) if len(at) > 1])
        inside(manifest, *path)[last] = chance.choice([None, 0, -1, "", "x", True, [], [1], {}])
        try:
            documents = read_documents(
                json.dumps({"kind": "List", "items": manifests}).encode(), "f"
            )
            translate(source_of(each.value, "default", each) for each in documents)
        except BadInput as error:
            assert str(error).startswith("f:1:")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "found no Deployment"),
        ({"a.yaml": "kind: Deployment\n"}, "a.yaml:1:1: apiVersion: is required"),
        ({"Chart.yaml": "name: x\n"}, "helm template"),
        (
            {"k.yaml": "{apiVersion: kustomize.config.k8s.io/v1, kind: Kustomization}"},
            "kubectl kus",
        ),
        (dict.fromkeys(["a.yaml", "b.yml"], json.dumps(given("deployment")[0])), "is also at"),
        ({"a.json": json.dumps(given("flagger")[0])}, "the Deployment cart has the pod template"),
    ],
)
def test_bad_input_says_what_to_do(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert message in reconciler("import", tmp_path, code=2).err
