from tests.plan.test_autoscaled import only, planner
from tests.support.documents import pod, service, text
from tests.support.leader_worker_sets import KIND, leader_worker_set


def repository(size=2, version="v1"):
    leader, worker = (
        pod(f"app:{version}", resources={"limits": {"nvidia.com/gpu": gpus}}) for gpus in (1, 8)
    )
    model = leader_worker_set(leader, worker, replicas=4, group={"size": size})
    return text([service(workloadRef={"kind": KIND, "name": "model"}), model])


def test_a_plan_counts_groups_their_pods_and_what_all_those_ask_for(tmp_path):
    plan = planner(tmp_path, repository())
    shown = plan(repository(version="v2")).out
    assert "Peaks at 5 groups, 10 pods, 45 GPU." in shown
    assert "NEW GROUPS" in shown
    assert "workers: image app:v1" in shown

    larger = plan(repository(size=3), "-o", "json")
    groups, pods, gpus, what = only(larger, "peakGroups", "peakPods", "peakGpus", "what")
    assert (groups, pods, gpus) == (5, 4 * 3 + 2, 4 * 17 + 9)
    assert what == ["groups: spec.leaderWorkerTemplate.size 2 \N{RIGHTWARDS ARROW} 3"]


def test_a_change_of_kind_is_an_ordinary_rollout(tmp_path):
    found = planner(tmp_path, text(service(replicas=4)))(repository(), "-o", "json")
    change, what = only(found, "change", "what")
    assert change == "rollout"
    assert "runs as a LeaderWorkerSet, in place of a Deployment" in what
