"""LeaderWorkerSets under Kubernetes' own StatefulSet controller, and a stand-in for their own."""

from collections import defaultdict

import pytest

from reconciler.core import labels
from reconciler.core.objects import dig
from tests.support import foreign
from tests.support.leader_worker_sets import (
    NAME,
    WORKER_INDEX,
    leader_of,
    leader_worker_set,
    running_sets,
)
from tests.support.project import SAFE_DRAIN, SHORT_DEADLINE, pod_template, policy
from tests.support.waiting import eventually
from tests.support.witness import Requests, is_ready, occupies

REFERENCE = {"kind": "LeaderWorkerSet", "name": "model"}
LATE = {"STARTUP_MS": "1000"}  # so that each leader is Ready before its group is whole


@pytest.fixture
def project(project):
    with running_sets(project):
        yield project


def model(project, version, worker=LATE, **spec):
    """A worker answers with v3, which no request may see."""
    pods = pod_template(version), pod_template("v3", worker)
    return leader_worker_set(*pods, namespace=project.namespace, **spec)


def shop(project, **spec):
    spec = {"template": None, "replicas": None, "workloadRef": REFERENCE, **spec}
    document = project.service("v1", routes=[project.route], **spec)
    return document | {"spec": {k: v for k, v in document["spec"].items() if v is not None}}


def groups(pods):
    found = defaultdict(list)
    for pod in filter(occupies, pods):
        found[leader_of(pod)].append(pod)
    return found


def whole(pods):
    return {name for name, own in groups(pods).items() if sum(map(is_ready, own)) == 2}


def in_service(pods):
    labelled = (x for x in pods if x["metadata"]["labels"].get(labels.SERVING) == "true")
    return {pod["metadata"]["name"] for pod in filter(is_ready, labelled)}


def test_groups_roll_out_fail_in_a_worker_and_roll_back_under_load(project, gateway, subtests):
    quick = policy(drain=SAFE_DRAIN, stages=[{"traffic": 50}])
    project.deploy(policy=quick, shop=shop(project), model=model(project, "v1"))
    pods = project.watch_pods()

    with Requests(gateway, project.host) as requests:
        with subtests.test("a revision whose workers never turn ready gets no request"):
            hasty = quick | {"spec": quick["spec"] | {"progressDeadline": SHORT_DEADLINE}}
            project.push(policy=hasty, model=model(project, "v3", {"NEVER_READY": "1"}))
            project.reaches(phase="RolledBack", saying="0 of 1 groups")
        with subtests.test("a good one replaces the groups one by one"):
            project.push(policy=quick, model=model(project, "v2", startupPolicy="LeaderReady"))
            stable = project.reaches(phase="Healthy")["revision"]
            eventually(lambda: project.names("leaderworkersets") == [f"shop-{stable}-lws"])
            assert project.ready() == ["v2", "v2", "v3", "v3"]
    assert requests.answers.keys() == {"200 v1", "200 v2"}
    states = list(pods.states())
    assert max(len(groups(state)) for state in states) == 3
    assert min(len(in_service(state)) for state in states) == 2
    assert all(in_service(state) <= whole(state) for state in states)
    assert any(len(groups(state)) > len(whole(state)) == 2 for state in states)

    with subtests.test("the loss of the ServiceRollout restarts nothing"):
        before, lost = project.pod_ids(), project.get("servicerollouts")["metadata"]["uid"]
        project.api.delete(project.path("servicerollouts", "shop"))
        eventually(
            lambda: dig(project.get("servicerollouts"), "metadata", "uid") not in (None, lost)
        )
        eventually(lambda: project.get("servicerollouts").get("status"))
        project.cli("diff", *project.git_flags)
        assert project.pod_ids() == before


def test_a_running_set_is_adopted_and_gives_way_to_a_deployment(project, gateway, subtests):
    running = model(project, "v1", group={"restartPolicy": "None"})
    project.create("leaderworkersets", running)
    project.create("services", foreign.entrance(project, {NAME: "model", WORKER_INDEX: "0"}))
    project.create("httproutes", foreign.route(project))
    eventually(lambda: len(whole(project.pods())) == 2)
    before = project.pod_ids()

    with Requests(gateway, project.host) as requests:
        with subtests.test("no pod restarts"):
            quick = policy(drain=SAFE_DRAIN)
            project.deploy(policy=quick, shop=shop(project, adopt=True), model=running)
            assert (project.pod_ids(), project.names("leaderworkersets")) == (before, ["model"])
        with subtests.test("a leader is out of its Services for as long as it lacks a worker"):
            pods = project.watch_pods()
            project.api.delete(project.path("pods", "model-0-1"))
            eventually(lambda: any(in_service(x) == {"model-1"} for x in pods.states()))
            eventually(lambda: in_service(project.pods()) == {"model-0", "model-1"})
            assert len(project.pod_ids() - before) == 1
        with subtests.test("an ordinary rollout leads to a Deployment"):
            project.push(shop=project.service("v2", routes=[project.route]), model=None)
            eventually(lambda: project.ready() == ["v2", "v2"] and len(project.pods()) == 2)
            eventually(lambda: not project.names("leaderworkersets"))
    assert requests.answers.keys() == {"200 v1", "200 v2"}
