"""Services that share spare room, under the real scheduler and a real quota."""

from reconciler.controller.shard import Shard
from reconciler.core.objects import ServiceKey
from tests.support.project import pod_template, policy
from tests.support.waiting import eventually

GPU = "nvidia.com/gpu"
# The new pod keeps the spare room until it is approved.
PREVIEW = policy("preview", stages=[{"replicas": 1, "traffic": 0, "approval": True}])


def test_three_services_in_one_commit_take_turns_at_one_spare_gpu(project, gpus):
    names = ("shop", "cart", "search")

    def release(version):
        template = pod_template(version, resources={"limits": {GPU: 1}})
        services = [project.service("", x, replicas=1, template=template) for x in names]
        return project.push(services=services)

    # Each keeps the GPU for more than half of the deadline, so the last waits beyond it.
    stages = [{"replicas": 1, "traffic": 0, "pause": "6s"}]
    project.push(policy=policy(progressDeadline="12s", stages=stages))
    release("v1")
    project.once()
    pods = project.watch_pods()
    commit = release("v2")
    project.once()

    for name in names:
        assert project.reaches(name, commit=commit)["phase"] == "Healthy"
    waits = [x for name in names for x in project.statuses(name) if x["gate"] == "turn"]
    assert {x["phase"] for x in waits} == {"Waiting"}
    assert any(f"is using the spare {GPU}" in x["message"] for x in waits)
    assert any(f"Insufficient {GPU}" in x["message"] for x in waits)
    assert {x["peakGpus"] for x in project.statuses() if x["commit"] == commit} == {2}
    assert project.get("servicerollouts")["status"]["peakGpus"] == 2
    assert "2 GPU" in project.cli("status", *project.git_flags).stdout
    assert (project.ready(), pods.least_ready) == (["v2"] * 3, 3)


def test_a_quota_is_shared_across_shards_and_restarts(project):
    keys = [ServiceKey(project.namespace, f"app-{number}") for number in range(30)]
    holder, waiter = (next(x for x in keys if Shard(number, 2).holds(x)) for number in (1, 2))

    def release(version, key, policy):
        service = project.service(version, key.name, replicas=1, policy=policy)
        return project.push(**{key.name: service})

    def has_been_retried():
        every = project.api.list(project.path("replicasets"))
        return any("reconciler.dev/retried" in x["metadata"]["annotations"] for x in every)

    quota = project.object("ResourceQuota", "full", spec={"hard": {"pods": 3}})
    project.push(quota=quota, policies=[PREVIEW, policy(progressDeadline="12s")])
    release("v1", holder, "preview")
    release("v1", waiter, "quick")
    project.start("--shard", "1/2")
    second = project.start("--shard", "2/2")
    for key in (holder, waiter):
        project.reaches(key.name, phase="Healthy")
    release("v2", holder, "preview")
    project.reaches(holder.name, gate="approval")
    commit = release("v2", waiter, "quick")
    told = project.reaches(waiter.name, gate="turn", saying="exceeded quota: full")
    assert f"as {holder} is using the spare quota" in told["message"]
    assert "`strategy: resourceUtil`" in told["message"]

    project.stop(second)
    project.start("--shard", "2/2")
    # That takes longer than the deadline.
    eventually(has_been_retried)
    assert project.status(waiter.name) == told
    project.steer("approve", name=holder.name)
    project.reaches(waiter.name, commit=commit, phase="Healthy")
    assert project.ready() == ["v2", "v2"]
