"""What a service makes of a StatefulSet or a DaemonSet, and what it refuses of one."""

import pytest

from tests.support.documents import document, pod, policy, problem, rendered, resolved, service
from tests.support.in_place import CLAIM

LABELLED = {"metadata": {"labels": {"app": "db"}}}


def workload(kind="StatefulSet", **spec):
    mounts = [{"name": "data", "mountPath": "/data"}] if kind == "StatefulSet" else []
    own = {
        "selector": {"matchLabels": {"app": "db"}},
        "template": pod(volumeMounts=mounts) | LABELLED,
    }
    if kind == "StatefulSet":
        own |= {"replicas": 4, "serviceName": "db", "volumeClaimTemplates": [CLAIM]}
    return document("apps/v1", kind, "db", spec=own | spec)


def reading(kind="StatefulSet", written=None, **spec):
    return [
        workload(kind, **written or {}),
        service(workloadRef={"kind": kind, "name": "db"}, **spec),
    ]


def at_a_time(amount):
    return {"updateStrategy": {"rollingUpdate": {"maxUnavailable": amount}}}


@pytest.mark.parametrize(
    ("kind", "written", "overrides", "step"),
    [
        ("StatefulSet", {}, {}, "1"),
        ("StatefulSet", {}, {"surge": "50%", "strategy": "resourceUtil"}, "1"),
        ("StatefulSet", at_a_time(2), {}, "2"),
        ("DaemonSet", {}, {}, "1"),
        ("DaemonSet", at_a_time("25%"), {}, "25%"),
        ("DaemonSet", at_a_time("25%"), {"surge": 3}, "3"),
    ],
)
def test_a_step_is_what_the_workload_allows(kind, written, overrides, step):
    found = resolved(reading(kind, written, overrides=overrides)).policy
    assert (found.strategy, str(found.surge)) == ("inPlace", step)


def test_it_is_rendered_once_under_its_own_name_with_its_own_selector():
    (made,) = rendered(reading(), "StatefulSet")
    assert (made["metadata"]["name"], rendered(reading(), "Deployment")) == ("db", [])
    assert made["spec"]["selector"] == {"matchLabels": {"app": "db"}}
    assert made["spec"]["volumeClaimTemplates"] == [CLAIM]
    assert made["spec"]["updateStrategy"]["rollingUpdate"] == {"partition": 0}


def test_only_its_pods_make_a_revision():
    other = {"replicas": 9, "minReadySeconds": 3, "revisionHistoryLimit": 2}
    assert resolved(reading(written=other)).revision == resolved(reading()).revision


def test_reloader_is_not_let_at_it_and_restart_on_takes_over():
    stateful_set, shop = reading(written={"minReadySeconds": "5"})
    notes = {"secret.reloader.stakater.com/reload": "keys", "team": "data"}
    stateful_set["metadata"]["annotations"] = notes
    (made,) = rendered([stateful_set, shop], "StatefulSet")
    assert (made["metadata"]["annotations"], made["spec"]["minReadySeconds"]) == (
        {"team": "data"},
        5,
    )
    assert list(map(str, resolved([stateful_set, shop]).restart_on)) == ["Secret/keys"]


def stage(**fields):
    return {"overrides": {"stages": [fields]}}


EXPERIMENT = {"duration": "1m", "templates": [{"name": "new", "specRef": "canary"}]}
PORTS = {"ports": [{"port": 80}]}
DELETES = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
SURGES = {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
REFUSED = [
    (
        "StatefulSet",
        {},
        {"overrides": {"strategy": "availability"}},
        "strategy: a StatefulSet has no room",
    ),
    ("StatefulSet", {}, {"overrides": {"strategy": "recreate"}}, "makes each pod again at once"),
    ("StatefulSet", {}, {"policy": "blue-green"}, "traffic follows its pods"),
    ("StatefulSet", {}, stage(replicas=1, baseline=True), "baseline: a StatefulSet has no room"),
    (
        "DaemonSet",
        {},
        stage(replicas=1, experiment=EXPERIMENT),
        "experiment: a DaemonSet has no room",
    ),
    ("StatefulSet", {}, stage(nodes={"a": "b"}), "nodes: is for a DaemonSet"),
    ("DaemonSet", {}, stage(nodes={"a": "b"}, replicas=1), "nodes: chooses the pods itself"),
    ("DaemonSet", {}, {"replicas": 3}, "replicas: a DaemonSet has one pod on each"),
    ("DaemonSet", SURGES, {}, "maxSurge: a node's pod stops before"),
    ("StatefulSet", {}, PORTS | {"autoscaling": {"min": 0}}, "the activator cannot start"),
    ("StatefulSet", {"serviceName": "shop"}, PORTS, "ports: the Service shop gives the pods"),
    (
        "StatefulSet",
        DELETES,
        {},
        "whenScaled: a commit, a revert or a resize could then delete data",
    ),
    (
        "StatefulSet",
        {"selector": {"matchLabels": {"app": "x"}}},
        {},
        "app: the pod template must have",
    ),
    ("DaemonSet", {"selector": None}, {}, "`spec` has no `selector`"),
    (
        "StatefulSet",
        {},
        {"adopt": {"from": {"kind": "Deployment", "name": "db"}}},
        "can adopt only",
    ),
]


@pytest.mark.parametrize(("kind", "written", "spec", "words"), REFUSED, ids=[x[3] for x in REFUSED])
def test_what_it_cannot_do_is_refused_with_the_reason(kind, written, spec, words):
    assert words in problem(reading(kind, written, **spec))


def test_a_deployment_is_not_updated_in_place():
    found = problem([service(policy="careful"), policy(strategy="inPlace")])
    assert "a Deployment is not updated in place" in found
