"""How the pods of a LeaderWorkerSet's groups are counted, and which leaders get traffic."""

import asyncio

import pytest

from reconciler.controller.pods.groups import of_groups
from reconciler.core import labels
from reconciler.core.objects import marked
from reconciler.draining.groups import admissions
from reconciler.kube.groups import folded
from reconciler.kube.pods import count_pods, pods_in, trim_pod
from reconciler.rollout.deadline import ProgressTimer
from reconciler.rollout.shortage import shortage_in
from tests.support.documents import pod as template
from tests.support.leader_worker_sets import LEADER, NAME, SIZE, leader_worker_set

OURS = {labels.SERVICE: "shop", labels.REVISION: "a"}
EARLY, LATE = "2030-01-01T00:00:00Z", "2030-01-01T00:01:00Z"


def pod(name, *, ready=True, serving="true", status=(), **metadata):
    """Called `0` for the leader of that group, and `0-1` for a worker."""
    index, _, worker = name.partition("-")
    conditions = [{"type": "Ready", "status": str(ready)}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"set-{name}",
            "uid": name,
            "creationTimestamp": EARLY,
            "labels": OURS | {NAME: "set", labels.SERVING: "false" if worker else serving},
            "annotations": {SIZE: "3"} | ({LEADER: f"set-{index}"} if worker else {}),
            "ownerReferences": [{"kind": "StatefulSet"}],
            **metadata,
        },
        "spec": {"containers": [], "nodeName": "node"},
        "status": {"conditions": conditions, **dict(status)},
    }


def group(index, **leader):
    return [pod(f"{index}", **leader), pod(f"{index}-1"), pod(f"{index}-2")]


def seen(replicas, *pods):
    workload = marked(leader_worker_set(None, template(), replicas=replicas), OURS, {})
    owner = {"kind": workload["kind"], "name": "set", "controller": True}
    # Its controller gives the leaders' StatefulSet our labels too.
    copy = {"kind": "StatefulSet", "metadata": workload["metadata"] | {"ownerReferences": [owner]}}
    return folded([copy, workload, *map(trim_pod, pods)])


def counted(replicas, *pods):
    return count_pods(seen(replicas, *pods), 0)["a"]


def labelled(*pods):
    replicas = {each["metadata"]["name"]: each for each in pods_in(seen(1, *pods))}
    edited = (edit(pods[0], 1) for _, edit in admissions(replicas))
    return [each["metadata"]["labels"][labels.SERVING] for each in edited]


HALVES = {
    "a worker is unready": [pod("0"), pod("0-1"), pod("0-2", ready=False)],
    "a worker is missing": [pod("0"), pod("0-1")],
    "a worker is evicted": [pod("0"), pod("0-1"), pod("0-2", deletionTimestamp=LATE)],
    "a worker has ended": [pod("0"), pod("0-1"), pod("0-2", status={"phase": "Failed"})],
    "the workers are an earlier leader's": group(0, creationTimestamp=LATE),
}


@pytest.mark.parametrize("pods", HALVES.values(), ids=HALVES)
def test_half_a_group_is_an_unready_replica_and_leaves_its_services(pods):
    found = counted(2, *pods, *group(1))
    assert (found.live, found.ready, found.gaps, found.occupied) == (2, 1, (0,), 2)
    assert labelled(*pods) == ["waiting"]
    assert labelled(marked(pods[0], {labels.SERVING: "waiting"}, {}), *pods[1:]) == []


def test_a_whole_group_counts_once_its_leader_has_the_label():
    waiting = group(0, serving="waiting")
    assert (counted(1, *waiting).ready, labelled(*waiting)) == (0, ["true"])
    assert (counted(1, *group(0)).ready, labelled(*group(0))) == (1, [])
    assert labelled(*group(0, serving="false")) == []  # it drains


def test_a_leader_that_has_taken_the_name_since_is_not_admitted():
    (replica,) = pods_in(seen(1, *group(0, serving="waiting")))
    ((_, edit),) = admissions({"set-0": replica})
    successor = pod("0", serving="waiting", uid="another")
    assert edit(successor, 1) == successor


@pytest.mark.parametrize(
    "left",
    [group(1, deletionTimestamp=LATE), [pod("1-1")], [pod("1-2", deletionTimestamp=LATE)]],
)
def test_a_group_holds_its_room_until_its_last_pod_is_gone(left):
    removed, restarting = counted(1, *group(0), *left), counted(2, *group(0), *left)
    assert (removed.live, removed.terminating, removed.stuck, removed.occupied) == (1, 1, 0, 2)
    assert (restarting.ready, restarting.occupied, restarting.caught_up) == (1, 2, True)


def test_a_group_whose_pods_have_all_ended_does_not_hold_up_a_resize():
    ended = pod("1", ready=False, status={"phase": "Failed"}, deletionTimestamp=LATE)
    assert counted(2, *group(0), ended).caught_up
    assert counted(1, *group(0), ended).occupied == 1


def test_its_trouble_is_that_of_any_pod_by_name():
    message = "0/3 nodes are available: 3 Insufficient nvidia.com/gpu."
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    waiting = pod("0-2", status={"conditions": [refusal | {"message": message}]})
    found = counted(1, pod("0"), pod("0-1"), waiting)
    assert found.trouble == f"Unschedulable: {message} (pod set-0-2)"
    assert (found.unschedulable, found.unplaced) == (True, 1)
    del waiting["spec"]["nodeName"]
    assert counted(1, pod("0"), pod("0-1"), waiting).placed_in_part
    assert not counted(1, *group(0)).placed_in_part
    assert shortage_in(found.trouble) == shortage_in(f"Unschedulable: {message}") is not None


def ended(name, code, restarts):
    state = {"name": "app", "restartCount": restarts, "state": {"terminated": {"exitCode": code}}}
    return pod(name, ready=False, status={"containerStatuses": [state]}, deletionTimestamp=LATE)


def observed(crashes, *pods):
    live = seen(1, *pods)
    return asyncio.run(of_groups(None, crashes, live, count_pods(live, 0)))["a"]


def test_a_group_that_restarts_names_the_pod_that_crashed_until_it_is_whole_again():
    crashes, crash = {}, "container app is not ready (last exit 1) (pod set-0-2)"
    ending = observed(crashes, ended("0", 143, 0), ended("0-1", 143, 0), ended("0-2", 1, 1))
    starting = observed(crashes, pod("0"), pod("0-1", ready=False), pod("0-2"))
    assert (ending.trouble, starting.trouble, starting.awaited_pod) == (crash, crash, "set-0-1")
    assert observed(crashes, *group(0)).trouble == ""
    assert observed(crashes, pod("0", ready=False), pod("0-1"), pod("0-2")).trouble == ""


def test_a_group_that_is_whole_between_crashes_does_not_restart_the_deadline():
    again = [pod(name, creationTimestamp=LATE) for name in ("0", "0-1", "0-2")]
    timer = ProgressTimer(elapsed=60).with_newest_pod(observed({}, *group(0)).newest)
    assert timer.with_newest_pod(observed({}, *again).newest).elapsed == 60
