"""A DaemonSet is released in stages under Kubernetes' own controller, as nodes come and go."""

from contextlib import ExitStack

from tests.support.in_place import daemon_set, service_for, version_of
from tests.support.nodes import added_node, cordoned
from tests.support.project import SHORT_DEADLINE, policy
from tests.support.waiting import eventually
from tests.support.witness import is_ready

STAGES = [{"nodes": {"canary": "true"}, "approval": True}, {"replicas": "50%", "approval": True}]


def by_node(project):
    return {pod["spec"]["nodeName"]: version_of(pod) for pod in project.pods() if is_ready(pod)}


def test_it_is_staged_by_labels_and_by_share_while_nodes_change(project, subtests):
    def join(stack=project, **labels):
        return stack.enter_context(
            added_node(project.api, labels=labels, reserved_for=project.namespace)
        )

    def release(version, env=(), **rules):
        workload = daemon_set(project, version, env)
        shop = service_for(project, workload)
        return project.push(agent=workload, shop=shop, policy=policy(**rules))

    canary, first, second = join(canary="true"), join(), join()
    project.push(agent=daemon_set(project, "v1"))
    project.start()
    eventually(lambda: project.ready() == ["v1"] * 3)
    pods = project.pod_ids()
    project.reaches(commit=release("v1"), phase="Healthy", replicas=3)
    with subtests.test("a plain DaemonSet becomes a service without a restart"):
        assert project.pod_ids() == pods
        eventually(
            lambda: project.get("daemonsets", "agent")["status"].get("updatedNumberScheduled") == 3
        )

    project.reaches(commit=release("v2", stages=STAGES), gate="approval", stage=1)
    with subtests.test("the first stage is the nodes with the label"):
        assert by_node(project) == {canary: "v2", first: "v1", second: "v1"}

    with ExitStack() as for_a_while, cordoned(project.api, first), cordoned(project.api, second):
        late = join(for_a_while)
        with subtests.test("a node that joins at a gate gets the stable revision"):
            assert eventually(lambda: by_node(project).get(late)) == "v1"

        project.steer("approve")
        project.reaches(gate="approval", stage=2)
        with subtests.test("a share takes cordoned nodes last"):
            assert by_node(project) == {canary: "v2", late: "v2", first: "v1", second: "v1"}

        for_a_while.close()
        project.steer("approve")
        v2 = project.reaches(phase="Healthy", traffic=100)["revision"]
        with subtests.test("it ends on every node that is left, cordoned or not"):
            now = by_node(project)
            assert [now[node] for node in (canary, first, second)] == ["v2"] * 3

    pods = {x["metadata"]["uid"] for x in project.pods() if x["spec"]["nodeName"] != late}
    commit = release("v3", env={"CRASH": "1"}, progressDeadline=SHORT_DEADLINE)
    project.reaches(commit=commit, phase="RolledBack", stableRevision=v2, saying="exit 1")
    with subtests.test("a bad revision stops at its first node"):
        now = by_node(project)
        assert [now[node] for node in (canary, first, second)] == ["v2"] * 3
        assert len(pods - project.pod_ids()) == 1

    down = {"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    project.api.patch(f"/api/v1/nodes/{first}/status", {"status": {"conditions": [down]}})
    with subtests.test("a node that was down already is not counted"):
        project.reaches(commit=release("v3"), phase="Healthy", replicas=2)
