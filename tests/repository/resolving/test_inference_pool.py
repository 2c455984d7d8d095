"""What `validate` refuses of a service with `inferencePool`."""

import pytest

from reconciler.core.objects import ObjectKey
from tests.support.documents import document, load, pod, policy, problem, routed, valid
from tests.support.pools import POOL, picker, pool, pool_route

ROUTE = {"gateway": {"name": "web"}}
REF = {"ref": {"kind": "HTTPRoute", "name": "chat"}}


def shop(*routes, **spec):
    ports = [{"name": "http", "port": 80, "targetPort": 8080}]
    return routed(*routes or [ROUTE], **{"ports": ports, "inferencePool": "llama"} | spec)


def files(**changes):
    written = {"shop": shop(), "pool": pool(), "picker": picker()} | changes
    return {f"{name}.yaml": each for name, each in written.items() if each}


def guard(name, /, **target):
    return document("example.test/v1", "AuthPolicy", name, spec={"targetRef": target})


def with_stage(**stage):
    return {"shop": shop(policy="careful"), "policy": policy(stages=[stage])}


OF_THE_SERVICE = guard("auth", kind="Service", name="shop")
OBJECTIVE = document(
    "inference.networking.x-k8s.io/v1alpha2",
    "InferenceObjective",
    "urgent",
    spec={"poolRef": {"name": "llama"}},
)
DB = document(
    "apps/v1",
    "StatefulSet",
    "db",
    spec={
        "selector": {"matchLabels": {"app": "db"}},
        "template": pod() | {"metadata": {"labels": {"app": "db"}}},
    },
)
TRIAL = {"duration": "1m", "templates": [{"name": "a", "specRef": "canary", "weight": 5}]}


@pytest.mark.parametrize(
    ("changes", "place", "reason"),
    [
        ({"pool": None}, "shop.yaml spec.inferencePool", "has no InferencePool shop/llama"),
        ({"picker": picker()[0]}, "pool.yaml endpointPickerRef.name", "has no Deployment"),
        ({"picker": picker(args=["--pool-name"])}, "picker.yaml containers", "--pool-name"),
        ({"pool": pool(targetPorts=[8080])}, "pool.yaml spec.targetPorts", "must list ports"),
        ({"pool": pool(targetPorts=[{"number": 1}])}, "shop.yaml inferencePool", "targetPort 1"),
        ({"pool": pool(endpointPickerRef=None)}, "pool.yaml endpointPickerRef", "must name"),
        (
            {"pool": pool(endpointPickerRef={"name": "x", "kind": "WasmPlugin"})},
            "pool.yaml endpointPickerRef",
            "must be a Service",
        ),
        ({"shop": shop(routes=[])}, "shop.yaml spec.inferencePool", "needs a route"),
        ({"shop": shop({"router": "istio"})}, "shop.yaml spec.routes[0]", "only an HTTPRoute"),
        ({"shop": shop(ROUTE | {"kind": "GRPCRoute"})}, "shop.yaml routes[0]", "only an HTTPRoute"),
        ({"shop": shop(proxy=True)}, "shop.yaml spec.proxy", "past the proxy"),
        ({"shop": shop(autoscaling={"min": 0, "max": 2})}, "shop.yaml autoscaling", "activator"),
        (
            {"shop": shop(template=None, roles={"picker": {"template": pod(), "serves": True}})},
            "shop.yaml roles.picker",
            "rename it",
        ),
        (with_stage(replicas=1, mirror=10), "shop.yaml inferencePool", "the mirror in stage 1"),
        (
            with_stage(traffic=10, experiment=TRIAL),
            "shop.yaml inferencePool",
            "experiment's weight",
        ),
        (
            {
                "shop": shop(template=None, workloadRef={"kind": "StatefulSet", "name": "db"}),
                "db": DB,
            },
            "shop.yaml inferencePool",
            "cannot go with a StatefulSet",
        ),
        ({"route": pool_route()}, "route.yaml spec.rules", "by `ref`"),
        ({"urgent": OBJECTIVE}, "urgent.yaml spec.poolRef", "cannot be copied"),
        ({"auth": OF_THE_SERVICE}, "auth.yaml spec", "attach one of its kind to the InferencePool"),
        (
            {"twin": shop(ROUTE | {"hosts": ["twin.test"]}, name="twin")},
            "twin.yaml spec.inferencePool",
            "names this pool too",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_place(changes, place, reason):
    said = problem(files(**changes))
    file, field = place.split()
    assert said.startswith(file) and field in said and reason in said, said


def test_a_router_template_of_ones_own_must_name_the_pool():
    template = """
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: "{{ route.name }}"}
spec:
  rules:
    - backendRefs: [{$for: x in route.backends, name: "{{ x.name }}", port: "{{ x.port }}"}]
"""
    said = problem(files() | {"templates/routers/gateway-api.yaml": template})
    assert "spec.routes[0]" in said and "names no InferencePool" in said


def test_a_route_by_ref_and_a_policy_on_both_backends_are_sound():
    guards = [OF_THE_SERVICE, guard("auth-pool", **POOL, name="llama")]
    repository = valid(files(shop=shop(REF), route=pool_route(), guards=guards))
    assert {key.name for key in repository.objects} == {"chat", "auth", "auth-pool"}
    assert ObjectKey("apps", "Deployment", "shop", "llama-epp") in repository.successors


@pytest.mark.parametrize("broken", [shop(policy="none"), "spec: {inferencePool: llama"])
def test_a_broken_service_does_not_let_its_pool_be_applied(broken):
    repository = load(files(shop=broken))
    assert repository.problems and not repository.objects
