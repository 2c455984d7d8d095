"""A StatefulSet is released in stages under Kubernetes' own controller."""

from reconciler.core import labels
from reconciler.core.objects import dig
from tests.support.analyses import serving, template, web
from tests.support.in_place import CLAIM, service_for, stateful_set, version_of
from tests.support.nodes import evict
from tests.support.project import SAFE_DRAIN, SHORT_DEADLINE, policy
from tests.support.waiting import eventually
from tests.support.witness import Requests

PORTS = [{"name": "http", "port": 80, "targetPort": 8080}]
FIRST_POD = [{"replicas": 1, "approval": True}]


def versions(project):
    """By ordinal."""
    return [version_of(x) for x in sorted(project.pods(), key=lambda x: x["metadata"]["name"])]


def uid(project, pod):
    return project.get("pods", pod)["metadata"]["uid"]


def claims(project):
    return {x["metadata"]["uid"] for x in project.api.list(project.path("persistentvolumeclaims"))}


def strategy(project):
    return project.get("statefulsets", "db")["spec"]["updateStrategy"]


def test_it_is_staged_by_partition_and_a_stuck_pod_is_rolled_back(project, gateway, subtests):
    def release(version, replicas=3, env=(), **rules):
        workload = stateful_set(project, version, replicas, env)
        shop = service_for(project, workload, ports=PORTS, routes=[project.route])
        return project.push(db=workload, shop=shop, policy=policy(drain=SAFE_DRAIN, **rules))

    release("v1")
    project.start()
    project.reaches(phase="Healthy")
    volumes, pods = claims(project), project.watch_pods()
    assert (len(volumes), project.ready()) == (3, ["v1"] * 3)

    with Requests(gateway, project.host) as requests:
        project.reaches(commit=release("v2", stages=FIRST_POD), gate="approval", traffic=34)
        with subtests.test("the first stage is the highest ordinal"):
            assert versions(project) == ["v1", "v1", "v2"]
            assert strategy(project)["rollingUpdate"]["partition"] == 2

        with subtests.test("a pod that is evicted at a gate comes back as it was"):
            before = uid(project, "db-0")
            evict(project.api, project.get("pods", "db-0"))
            eventually(
                lambda: project.ready() == ["v1", "v1", "v2"] and uid(project, "db-0") != before
            )

        project.steer("approve")
        v2 = project.reaches(phase="Healthy", traffic=100)["revision"]
        with subtests.test("it ends as an ordinary StatefulSet"):
            assert project.ready() == ["v2"] * 3
            eventually(lambda: strategy(project)["rollingUpdate"]["partition"] == 0)
            assert project.cli("diff", *project.git_flags).stdout.count("db") == 0

        untouched = [uid(project, "db-0"), uid(project, "db-1")]
        commit = release("v3", env={"NEVER_READY": "1"}, progressDeadline=SHORT_DEADLINE)
        project.reaches(commit=commit, phase="RolledBack", stableRevision=v2)
        with subtests.test("a bad revision stops at its first pod, which the rollback replaces"):
            assert project.ready() == ["v2"] * 3
            assert [uid(project, "db-0"), uid(project, "db-1")] == untouched

        with subtests.test("no more than one pod was ever missing, and there was no spare one"):
            assert (pods.peak, pods.least_ready) == (3, 2)

        project.reaches(commit=release("v2", replicas=2), phase="Healthy")
        eventually(lambda: versions(project) == ["v2"] * 2)
    assert set(requests.answers) == {"200 v1", "200 v2"}

    project.push(db=None, shop=None, other=project.object("ConfigMap", "other"))
    eventually(lambda: not (project.pods() or project.get("statefulsets", "db")))
    assert claims(project) == volumes


def test_it_changes_hands_without_a_restart(project, subtests):
    def release(version, **spec):
        workload = stateful_set(project, version, 2, **spec)
        shop = service_for(project, workload, adopt=True)
        return project.push(db=workload, shop=shop, policy=policy(stages=FIRST_POD))

    project.create("statefulsets", stateful_set(project, "v1", 2))
    eventually(lambda: project.ready() == ["v1"] * 2)
    pods, identity = project.pod_ids(), project.get("statefulsets", "db")["metadata"]["uid"]
    release("v1")
    project.start()
    v1 = project.reaches(phase="Healthy")["revision"]
    with subtests.test("adoption restarts no pod, and Kubernetes takes them as up to date"):
        eventually(lambda: strategy(project)["type"] == "RollingUpdate")
        assert project.get("statefulsets", "db")["status"]["updatedReplicas"] == 2
        assert project.pod_ids() == pods

    bigger = CLAIM | {"spec": CLAIM["spec"] | {"resources": {"requests": {"storage": "2Gi"}}}}
    release("v1", volumeClaimTemplates=[bigger])
    with subtests.test("an immutable field holds the service, and the advice gets past it"):
        project.reaches(phase="Invalid", saying="volumeClaimTemplates cannot be changed")
        project.api.delete(project.path("statefulsets", "db"), {"propagationPolicy": "Orphan"})
        eventually(
            lambda: (
                dig(project.get("statefulsets", "db"), "metadata", "uid") not in (None, identity)
            )
        )
        project.reaches(phase="Healthy", revision=v1)
        eventually(lambda: strategy(project)["type"] == "RollingUpdate")
        assert project.pod_ids() == pods

    project.reaches(commit=release("v2", volumeClaimTemplates=[bigger]), gate="approval")
    with subtests.test("a lost ServiceRollout passes no gate"):
        staged = project.pod_ids()
        project.api.delete(project.path("servicerollouts", "shop"))
        eventually(lambda: dig(project.get("servicerollouts"), "status", "phase") == "Waiting")
        assert versions(project) == ["v1", "v2"]
        assert uid(project, "db-0") in staged & pods

    identity = project.get("statefulsets", "db")["metadata"]["uid"]
    project.push(shop=None, db=stateful_set(project, "v1", 2, volumeClaimTemplates=[bigger]))
    with subtests.test("without its Service it is a plain object again, and is not made anew"):
        eventually(lambda: not project.get("servicerollouts") and project.ready() == ["v1"] * 2)
        assert project.get("statefulsets", "db")["metadata"]["uid"] == identity


def test_it_has_hooks_analyses_and_a_way_back_like_any_service(project, subtests):
    runs = project.folder / "runs"
    note = "import os, sys; print(os.environ['VERSION'], file=open(sys.argv[1], 'a'))"
    hooks = {"pre": [{"name": "migrate", "command": ["python", "-c", note, str(runs)]}]}
    verdict = {"value": 0}
    url = project.enter_context(serving(lambda _: (200, verdict)))
    checks = template(
        namespace=project.namespace,
        metrics=[web(url, count=1, successCondition="result.value == 0")],
    )
    stages = [{"replicas": 1, "analysis": [{"templateName": "checks"}]}]

    def release(version):
        workload = stateful_set(project, version, 2, {"VERSION": version})
        shop = service_for(project, workload, hooks=hooks)
        return project.push(db=workload, shop=shop, checks=checks, policy=policy(stages=stages))

    release("v1")
    project.start()
    v1 = project.reaches(phase="Healthy")["revision"]
    project.reaches(commit=release("v2"), phase="Healthy")
    with subtests.test("a hook runs for each revision, without the claims"):
        assert runs.read_text().split() == ["v1", "v2"]

    verdict["value"], first = 1, uid(project, "db-0")
    project.reaches(commit=release("v3"), phase="RolledBack", saying="analysis checks")
    with subtests.test("a failed analysis takes the canary back, and touches no other pod"):
        assert (project.ready(), uid(project, "db-0")) == (["v2"] * 2, first)

    project.steer("rollback", "--to", v1)
    project.reaches(phase="Healthy", revision=v1)
    assert project.ready() == ["v1"] * 2

    with subtests.test("kubectl's restart replaces each pod, one at a time"):
        before, pods = project.pod_ids(), project.watch_pods()
        stamp = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}
        project.api.patch(project.path("statefulsets", "db"), {"spec": {"template": stamp}})
        eventually(lambda: project.ready() == ["v1"] * 2 and not before & project.pod_ids())
        assert pods.least_ready == 1


def test_adopted_pods_keep_their_configuration_and_outlast_a_new_name(project, subtests):
    workload = stateful_set(project, "v1", 2)
    reads = {"envFrom": [{"configMapRef": {"name": "settings"}}]}
    workload["spec"]["template"]["spec"]["containers"][0] |= reads
    shop = service_for(project, workload)

    def settings(level):
        return project.object("ConfigMap", "settings", data={"LEVEL": level})

    def level():
        return project.get("configmaps", "settings")["data"]["LEVEL"]

    project.push(db=workload, settings=settings("low"), policy=policy(stages=FIRST_POD))
    project.start()
    eventually(lambda: project.ready() == ["v1"] * 2)
    project.reaches(commit=project.push(shop=shop), phase="Healthy")
    project.reaches(commit=project.push(settings=settings("high")), gate="approval")
    with subtests.test("the original waits for the last pod that reads it"):
        assert level() == "low"
    project.steer("approve")
    eventually(lambda: level() == "high")
    project.reaches(phase="Healthy")

    pods = project.pod_ids()
    shop["metadata"]["name"] = "store"
    project.push(shop=shop)
    with subtests.test("a renamed Service restarts no pod"):
        eventually(
            lambda: dig(project.get("servicerollouts", "store"), "status", "phase") == "Healthy"
        )
        assert {uid(project, "db-0"), uid(project, "db-1")} == pods
        template = project.get("statefulsets", "db")["spec"]["template"]
        assert template["metadata"]["labels"][labels.SERVICE] == "store"
