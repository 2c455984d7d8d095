import pytest

from reconciler.render.hooks import hook_job
from reconciler.render.workloads import freeze
from tests.support.documents import config_map, configured_pod, problem, resolved, service


def test_a_hook_runs_the_revisions_container_and_configuration_and_changes_no_hash():
    template = configured_pod()
    (app,) = template["spec"]["containers"]
    app |= {
        "args": ["serve"],
        "env": [{"name": "MODE", "value": "web"}, {"name": "KEPT", "value": "1"}],
        "resources": {"limits": {"nvidia.com/gpu": 1}},
        "livenessProbe": {"tcpSocket": {"port": 80}},
    }
    template["spec"]["containers"].insert(0, {"name": "proxy", "image": "proxy:1"})
    env = [{"name": "MODE", "value": "job"}]
    hook = {"name": "m", "command": ["migrate", 2], "container": "app", "env": env, "resources": {}}
    shop = resolved([service(template=template, hooks={"pre": [hook]}), config_map(a="1")])
    assert shop.revision == resolved([service(template=template), config_map(a="1")]).revision

    pod = hook_job(shop, freeze(shop), shop.hooks.pre[0], "job")["spec"]["template"]
    assert pod["metadata"]["labels"] == {"reconciler.dev/hook": "job"}
    (container,) = pod["spec"]["containers"]
    assert container.pop("envFrom")[0] == {
        "configMapRef": {"name": f"settings-shop-{shop.revision}"}
    }
    assert container == {
        "name": "app",
        "image": "app:v1",
        "command": ["migrate", "2"],
        "env": [{"name": "KEPT", "value": "1"}, *env],
        "resources": {},
    }


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"container": "ap"}, "spec.hooks.pre[0].container: the pod has no such container; did"),
        ({"command": "migrate"}, "spec.hooks.pre[0].command: must be a list"),
        ({"env": [{"name": "A", "vaule": "1"}]}, "spec.hooks.pre[0].env[0].vaule: unknown field"),
        ({"name": "last"}, "spec.hooks.post[0].name: 'last' is taken"),
    ],
)
def test_faults(change, complaint):
    hooks = {
        "pre": [{"name": "first", "command": ["a"]} | change],
        "post": [{"name": "last", "command": ["b"]}],
    }
    assert complaint in problem([service(hooks=hooks)])


def test_min_ready_seconds_must_leave_time_for_a_step():
    assert "must be below the policy's progressDeadline" in problem([service(minReadySeconds=600)])
