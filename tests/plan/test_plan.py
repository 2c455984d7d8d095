import json

import jsonpatch
import pytest

from reconciler.plan.as_json import as_json
from reconciler.plan.plan import plan
from reconciler.plan.starting_point import KnownHistory
from reconciler.render.manifests import all_objects, settled_layout
from reconciler.repository.loader import Loader
from tests.support.commands import SHOP, config, policy, service
from tests.support.files import files_of

GATED = "surge: 1, stages: [{traffic: 25, pause: 30s}, {traffic: 50, approval: true}]"
USES_CONFIG = "envFrom: [{configMapRef: {name: settings}}]"
PORTS = "[{port: 80, targetPort: 8080}]"
ROUTES = "[{gateway: {name: web}}]"


def load(documents):
    files = {f"{index}.yaml": text for index, text in enumerate(documents)}
    return Loader("", "default", None).load(files_of(files))


def planned(before, after, patches=False):
    record = KnownHistory(lambda _: None, lambda _: None, 0)
    found = plan(load(before), load(after), record, with_patches=patches)
    assert not found.problems
    return json.loads(json.dumps(as_json(found)))


def rollout(spec, patches=False, **fields):
    old, new = ([policy(spec), service(i, policy="careful", **fields)] for i in ("a:1", "a:2"))
    (found,) = planned(old, new, patches)["services"]
    return found


def stages(found):
    return [(s["traffic"], s["newReplicas"], s["oldReplicas"], s["gates"]) for s in found["stages"]]


def test_a_rollout_has_its_stages_gates_peak_and_least_time():
    found = rollout(GATED)
    assert (found["namespace"], found["name"], found["change"]) == ("shop", "shop", "rollout")
    assert stages(found) == [(25, 1, 3, ["pause 30s"]), (50, 2, 2, ["approval"]), (100, 4, 0, [])]
    assert (found["peakPods"], found["leastSeconds"]) == (5, 30 + 4 * 5)
    assert (found["what"], found["warnings"]) == (["image a:1 → a:2"], [])


@pytest.mark.parametrize(
    ("spec", "replicas", "expected", "peak"),
    [
        ("surge: 2", 4, [(50, 2, 2), (100, 4, 0)], 6),
        ("strategy: resourceUtil", 2, [(50, 1, 1), (100, 2, 0)], 2),
        ("strategy: recreate", 3, [(100, 3, 0)], 3),
        ("surge: 100%, stages: [{traffic: 0, replicas: 100%}]", 3, [(0, 3, 3), (100, 3, 0)], 6),
        ("stages: [{traffic: 50}]", 3, [(50, 2, 2), (100, 3, 0)], 4),
        ("stages: [{traffic: 100, approval: true}]", 2, [(100, 2, 0)], 3),
        ("", 0, [(100, 0, 0)], 0),
    ],
)
def test_each_strategy(spec, replicas, expected, peak):
    found = rollout(spec, patches=True, replicas=replicas)
    assert ([stage[:3] for stage in stages(found)], found["peakPods"]) == (expected, peak)


def test_only_what_changes_is_listed_with_its_kind_of_change():
    same, gates = service(name="same"), policy(GATED)
    found = planned(
        [gates, same, service(name="gone"), service(name="grown")],
        [gates, f"# said\n{same}", service(name="grown", replicas=6), service(policy="careful")],
    )["services"]
    assert [(s["name"], s["change"], s["peakPods"], stages(s)) for s in found] == [
        ("grown", "update", 6, []),
        ("shop", "create", 4, [(100, 4, 0, [])]),
        ("gone", "delete", 0, []),
    ]
    assert [s["warnings"] for s in found] == [[], [], ["deletes the service and its pods"]]


def test_what_changed_is_told_from_what_to_what():
    old = [config("a"), policy(""), service(container=USES_CONFIG, policy="careful")]
    container = f"{USES_CONFIG}\n          args: [x]"
    new = [config("b"), policy("drain: 9s"), service(container=container, policy="careful")]
    new[2] = new[2].replace("replicas: 4", f"replicas: 5\n  ports: {PORTS}")
    assert planned(old, new)["services"][0]["what"] == [
        "pod template: containers[app].args unset → x",
        "configuration ConfigMap/settings: MODE a → b",
        "replicas 4 → 5",
        "policy careful: drain 5s → 9s",
        "ports[0].port unset → 80",
        "ports[0].targetPort unset → 8080",
        "ports[0].protocol unset → TCP",
    ]


def test_each_resource_peaks_at_its_own_moment():
    old = "resources: {requests: {cpu: 2, memory: 1Gi}, limits: {cpu: 9, nvidia.com/gpu: 1}}"
    new = "resources: {limits: {cpu: 500m, memory: 1Gi, nvidia.com/gpu: 2, nvidia.com/gpumem: 900}}"
    (found,) = planned([service(container=old)], [service(container=new)])["services"]
    assert (found["peakCpu"], found["peakMemoryBytes"], found["peakGpus"]) == (8.5, 5 * 2**30, 9)


@pytest.mark.parametrize(
    ("strategy", "gpus", "warns"),
    [("resourceUtil", 2, True), ("resourceUtil", 1, False), ("availability", 2, False)],
)
def test_a_bigger_pod_does_not_fit_in_the_room_that_resource_util_frees(strategy, gpus, warns):
    def files(image, gpus):
        asked = f"resources: {{limits: {{cpu: 1, nvidia.com/gpu: {gpus}}}}}"
        return [policy(f"strategy: {strategy}"), service(image, policy="careful", container=asked)]

    (found,) = planned(files("a:1", 1), files("a:2", gpus))["services"]
    warning = (
        "a new replica asks for 2 GPU, and an old one frees 1 GPU, "
        "so resourceUtil needs spare room for the difference"
    )
    assert found["warnings"] == [warning] * warns


def test_a_sidecar_adds_up_and_an_init_container_needs_its_room_alone():
    text = service(container="resources: {requests: {cpu: 1, memory: 4Gi}}", replicas=1)
    text += """\
      initContainers:
        - {name: side, image: s, restartPolicy: Always, resources: {requests: {cpu: 1}}}
        - {name: init, image: i, resources: {requests: {cpu: 3, memory: 1Gi}}}
"""
    (found,) = planned([], [text])["services"]
    assert (found["peakCpu"], found["peakMemoryBytes"]) == (4, 4 * 2**30)


PAUSES = "stages: [{traffic: 25, pause: 1m}, {traffic: 50, pause: 1m}]"
APPROVAL = "stages: [{traffic: 50, approval: true}]"
AFTER = "after: [{cluster: staging, for: 1h}]"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (APPROVAL, "", ["removes a gate: the approval at 50%"]),
        (APPROVAL, APPROVAL.replace("50", "75"), ["removes a gate: the approval at 50%"]),
        (APPROVAL, APPROVAL.replace("50", "25"), []),
        (PAUSES, "stages: [{traffic: 25, pause: 1m}]", ["removes a gate: the pause of 1m at 50%"]),
        (PAUSES, PAUSES.replace("1m", "9s", 1), ["shortens a gate: the pause of 1m at 25%"]),
        (PAUSES, PAUSES.replace("1m", "2m"), []),
        ("freeze: [{days: [Fri]}]", "", ["removes a gate: the freeze Friday UTC"]),
        ("freeze: [{days: [Fri]}]", "freeze: [{days: [Fri, Sat], reason: rest}]", []),
        (AFTER, AFTER.replace("1h", "2h"), []),
        (AFTER, "", ["removes a gate: after this change in cluster staging Healthy for 1h"]),
        ("surge: 1", "surge: 50%", ["raises the surge from 1 to 2 pods"]),
        ("surge: 1", "surge: 25%", []),
        ("surge: 2", "surge: 1", []),
        ("", "rollbackSurge: 100%", ["raises the rollback surge from 1 to 4 pods"]),
        ("surge: 3, rollbackSurge: 1", "surge: 3", ["raises the rollback surge from 1 to 3 pods"]),
        ("strategy: resourceUtil", "", ["raises the surge from 0 to 1 pod"]),
        ("", "strategy: recreate", ["lowers the pods that stay ready in a rollout from 4 to 0"]),
    ],
)
def test_warnings_about_a_policy(old, new, expected):
    shop = service(policy="careful")
    (found,) = planned([policy(old), shop], [policy(new), shop])["services"]
    assert (found["change"], found["warnings"]) == ("update", expected)


@pytest.mark.parametrize(
    ("spec", "fields", "expected"),
    [
        ("strategy: recreate", {}, ["stops every pod"]),
        ("strategy: resourceUtil", {"replicas": 1}, ["stops every pod"]),
        ("strategy: resourceUtil", {"replicas": 2}, []),
        ("strategy: recreate", {"replicas": 0}, []),
        ("drain: 0s", {"ports": PORTS}, ["has no drain, s"]),
        ("drain: 0s", {}, []),
        (
            "drain: 0s",
            {"ports": PORTS, "container": "lifecycle: {preStop: {sleep: {seconds: 9}}}"},
            [],
        ),
    ],
)
def test_warnings_about_a_rollout(spec, fields, expected):
    assert [warning[:15] for warning in rollout(spec, **fields)["warnings"]] == expected


def test_a_resize_is_no_raised_surge_and_a_moved_port_is_no_risk():
    assert planned([service()], [service(replicas=40)])["services"][0]["warnings"] == []
    moved = service("app:v2", ports=PORTS.replace("8080", "9090"))
    assert planned([service(ports=PORTS)], [moved])["services"][0]["warnings"] == []


def test_a_shared_policy_lists_every_service_that_it_touches():
    services = [service(name="a", policy="careful"), service(name="b", policy="careful"), service()]
    found = planned([policy(GATED), *services], [policy(""), *services])
    assert found["policies"] == {"careful": ["shop/a", "shop/b"]}


def test_gates_of_no_one_stage_are_waits():
    assert rollout(f"{AFTER}, freeze: [{{days: [Fri]}}]")["waits"] == [
        "after this change in cluster staging Healthy for 1h",
        "freeze Friday UTC",
    ]


@pytest.mark.parametrize("spec", [GATED, "stages: [{traffic: 0, replicas: 1}, {traffic: 100}]"])
def test_the_patches_lead_through_each_stage_to_the_settled_objects(spec):
    def settled(image):
        text = service(image, policy="careful", ports=PORTS, routes=ROUTES)
        shop = load([policy(spec), text]).services[SHOP].service
        made = all_objects(shop, settled_layout(shop))
        return {(each["kind"], each["metadata"]["name"]): each for each in made}

    objects, found = settled("a:1"), rollout(spec, patches=True, ports=PORTS, routes=ROUTES)
    for stage in found["stages"]:
        for change in stage["patches"]:
            was = objects.pop(key := (change["kind"], change["name"]), {})
            if change["change"] != "delete":
                objects[key] = jsonpatch.apply_patch(was, change["patch"])
        name = f"shop-{found['revision']}"
        backends = objects["HTTPRoute", "shop"]["spec"]["rules"][0]["backendRefs"]
        assert sum(b["weight"] for b in backends if b["name"] == name) == stage["traffic"]
        assert objects["Deployment", name]["spec"]["replicas"] == stage["newReplicas"]
        selected = objects["Service", "shop"]["spec"]["selector"].get("reconciler.dev/revision")
        assert selected == {0: found["replaces"], 100: found["revision"]}.get(stage["traffic"])
    assert objects == settled("a:2")


def test_an_update_never_patches_a_running_pod_template():
    old = [policy(""), service(policy="careful")]
    new = [policy("drain: 9s"), service(policy="careful", replicas=5)]
    (change,) = planned(old, new, patches=True)["services"][0]["patches"]
    assert change["patch"] == [{"op": "replace", "path": "/spec/replicas", "value": 5}]


def test_what_the_loop_would_not_delete_is_not_listed_as_deleted():
    namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
    found = planned([service(), namespace, config("a")], [service()])
    assert [(each["kind"], each["change"]) for each in found["objects"]] == [
        ("ConfigMap", "delete")
    ]
    (note,) = found["notes"]
    assert note.startswith("Namespace shop leaves Git, but stays in the cluster: a Namespace is")
    emptied = planned([service(), config("a")], [])
    assert (emptied["services"], emptied["objects"]) == ([], [])
    assert "--allow-empty" in emptied["notes"][0]
