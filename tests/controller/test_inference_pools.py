"""Services behind an InferencePool, under requests through a gateway that asks their pickers."""

import pytest

from reconciler.core import labels
from reconciler.core.objects import dig
from tests.support.inference_gateway import inference_gateway
from tests.support.pools import picker, picker_rule, pool, pool_route
from tests.support.project import SAFE_DRAIN, SHORT_DEADLINE, pod_template, policy
from tests.support.waiting import eventually
from tests.support.witness import Requests, is_ready, occupies

POLICY = policy(drain=SAFE_DRAIN, drainTimeout="3s", routerDelay="0s", stages=[{"traffic": 50}])


@pytest.fixture
def router(project, gateway):
    return project.enter_context(inference_gateway(project.sandbox, project.namespace))


def weighted(route):
    backends = route["spec"]["rules"][0]["backendRefs"]
    return {(each["kind"], each["name"]): each["weight"] for each in backends if each["weight"]}


def becomes_stable(project, commit):
    return project.reaches(phase="Healthy", commit=commit)["revision"]


def test_a_service_takes_a_pool_and_gives_it_up_with_no_failed_request(project, router, subtests):
    namespace, routes = project.namespace, [{"gateway": router.gateway, "hosts": [project.host]}]
    parts = [pool(namespace), picker_rule(namespace)]

    def shop(version, **spec):
        return project.service(version, replicas=1, routes=routes, **spec)

    project.deploy(policy=POLICY, shop=shop("v1"))
    pods, versions = project.watch_pods(), project.record("httproutes")
    with Requests(router.url, project.host, senders=2) as requests:
        pooled = shop("v2", inferencePool="llama")
        stable = becomes_stable(
            project, project.push(shop=pooled, pool=[*parts, *picker(namespace)])
        )
        name = f"shop-{stable}"
        with subtests.test("the route leads to the revision's own pool"):
            assert weighted(project.get("httproutes")) == {("InferencePool", name): 100}
            assert project.names("inferencepools") == [name]
            rule = project.get("destinationrules", f"tls-{name}")
            assert rule["spec"]["host"] == f"{name}-picker.{namespace}.svc.cluster.local"

        hasty = shop("v3", inferencePool="llama", overrides={"progressDeadline": SHORT_DEADLINE})
        project.push(shop=hasty, pool=[*parts, *picker(namespace, image="sandbox.local/absent:1")])
        failed = project.reaches(phase="RolledBack")
        with subtests.test("a picker that never starts fails its revision, and says why"):
            assert f"picker shop-{failed['revision']}-picker is not ready" in failed["message"]
            assert "sandbox.local/absent:1" in failed["message"]
            eventually(lambda: project.names("deployments") == [name, f"{name}-picker"])
            eventually(lambda: project.names("inferencepools") == [name])

        rules = project.record("destinationrules")
        last = becomes_stable(project, project.push(shop=shop("v1"), pool=None))
        eventually(lambda: not project.names("inferencepools"))
        eventually(lambda: not project.names("destinationrules"))
        with subtests.test("a pool's policies outlast its traffic, though they left Git with it"):
            assert weighted(project.get("httproutes")) == {("Service", f"shop-{last}"): 100}
            used = (x for x in versions.versions("shop") if ("InferencePool", name) in weighted(x))
            assert max(map(age, used)) < age(rules.versions(f"tls-{name}")[-1])
            assert project.names("deployments") == [f"shop-{last}"]

    assert requests.answers.keys() == {"200 v1", "200 v2"}, requests.answers
    servers = (
        [x for x in state if labels.SERVICE in x["metadata"]["labels"]] for state in pods.states()
    )
    assert max(sum(map(occupies, each)) for each in servers) == 2


def age(manifest):
    """One etcd orders the versions of every kind."""
    return int(manifest["metadata"]["resourceVersion"])


def is_recorded_anew(rollout, lost):
    return dig(rollout, "status", "phase") == "Healthy" and rollout["metadata"]["uid"] != lost


def test_a_running_pool_is_taken_over_and_then_weighted(project, router, subtests):
    namespace, own = project.namespace, {"app": "llama"}

    def server(version):
        template = pod_template(version) | {"metadata": {"labels": own}}
        spec = {"selector": {"matchLabels": own}, "template": template}
        return project.object("Deployment", "shop", "apps/v1", spec=spec)

    route = pool_route(namespace, parentRefs=[router.gateway], hostnames=[project.host])
    project.push(server=server("v1"), pool=[pool(namespace), *picker(namespace), route])
    project.start()
    eventually(lambda: sum(map(is_ready, project.pods())) == 2)
    shop = project.service(
        "",
        template=None,
        replicas=1,
        workloadRef={"name": "shop"},
        adopt=True,
        inferencePool="llama",
        routes=[{"ref": {"kind": "HTTPRoute", "name": "chat"}}],
    )
    versions, pods = project.record("httproutes"), project.watch_pods()
    with Requests(router.url, project.host, senders=2) as requests:
        commit = project.push(policy=POLICY, shop=shop, server=server("v2"))
        status = project.reaches(phase="Healthy", commit=commit)
        name = f"shop-{status['revision']}"
        eventually(lambda: project.names("inferencepools") == [name])
        eventually(lambda: project.names("deployments") == [name, f"{name}-picker"])
        lost = project.get("servicerollouts")["metadata"]["uid"]
        project.api.delete(project.path("servicerollouts", "shop"))
        eventually(lambda: is_recorded_anew(project.get("servicerollouts"), lost))
    assert requests.answers.keys() == {"200 v1", "200 v2"}, requests.answers

    steps = [(age(x), weighted(x)) for x in versions.versions("chat")]
    with subtests.test("every request went through a pool, and two shared the stage"):
        assert {kind for _, step in steps for kind, _ in step} == {"InferencePool"}
        assert [50, 50] in [list(step.values()) for _, step in steps]
        assert steps[-1][1] == {("InferencePool", name): 100}
    with subtests.test("the user's own pool, which selects every pod, never had a new one"):
        left = min(at for at, step in steps if ("InferencePool", "llama") not in step)
        assert all(("InferencePool", "llama") not in step for at, step in steps if at > left)
        every = (each for state in pods.states() for each in state)
        new = (
            x for x in every if x["metadata"]["labels"].get(labels.REVISION) == status["revision"]
        )
        assert left < min(map(age, new))
