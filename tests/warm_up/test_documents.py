"""What `warmUp` makes of a service, and where it is refused."""

import pytest

from reconciler.controller import service_rollout
from reconciler.kube.starts import start_of
from reconciler.plan.plan import plan
from reconciler.plan.starting_point import KnownHistory
from reconciler.render import copies
from reconciler.render.hooks import hook_template
from reconciler.render.workloads import freeze
from reconciler.spec.hooks import Hook
from reconciler.spec.start_time import WARM_UP
from tests.support.commands import Site
from tests.support.documents import SHOP, pod, problem, resolved, secret, service, text, valid

HTTP = {"name": "http", "port": 80, "targetPort": 8080}
COLD = service(ports=[HTTP])


def warmed(*requests, settings=(), **spec):
    warm_up = {"requests": list(requests or [{}]), **dict(settings)}
    return service(**{"ports": [HTTP], "warmUp": warm_up, **spec})


def sidecars(revision):
    return [each["name"] for each in revision.template["spec"].get("initContainers", [])]


def test_it_is_part_of_the_revision_only_when_it_is_set():
    documents = [COLD, warmed(), warmed({"count": 2}), warmed(settings={"image": "own:1"})]
    revisions = [resolved([each]).revision for each in documents]
    assert revisions[0] == "ca88489f9a" and len(set(revisions)) == 4
    assert resolved([warmed({"port": 8080, "timeout": "2m"})]).revision == revisions[1]
    assert "warmUp" not in resolved([COLD]).stored


def test_it_is_stored_whole():
    token = {"name": "Authorization", "secretKeyRef": {"name": "key", "key": "token"}}
    request = {"headers": {"b": "1", "a": "2"}, "secretHeaders": [token], "timeout": "90s"}
    found = resolved([warmed(request, settings={"resources": {"limits": {"cpu": 2}}})])
    accepted = service_rollout.Accepted(found, service_rollout.Blame("", "a" * 40), ())
    stored = service_rollout.ACCEPTED.decode(service_rollout.ACCEPTED.encode(accepted)).service
    assert (stored.fingerprint, freeze(stored)) == (found.fingerprint, freeze(found))


def test_it_goes_past_the_proxy_and_takes_none_of_its_ports():
    template = pod(ports=[{"name": "admin", "containerPort": 9000}])
    found = resolved([warmed({}, {"port": "admin"}, proxy=True, template=template)])
    assert [each.port for each in found.warm_up.requests] == [8080, 9000]
    assert (found.proxy.listeners[0].port, found.warm_up.ready_port) == (28080, 28081)


def test_only_the_roles_that_serve_are_warmed():
    roles = {
        "web": {"replicas": 1, "template": pod(ports=[{"containerPort": 8080}])},
        "worker": {"replicas": 1, "template": pod()},
    }
    frozen = freeze(resolved([warmed(roles=roles, template=None)])).roles
    assert (sidecars(frozen["web"]), sidecars(frozen["worker"])) == ([WARM_UP], [])


def test_a_secret_that_rolls_with_the_revision_is_read_from_its_copy():
    held = secret(stringData={"token": "t"})
    reference = {"name": held["metadata"]["name"], "key": "token"}
    template = pod(env=[{"name": "KEY", "valueFrom": {"secretKeyRef": reference}}])
    request = {"secretHeaders": [{"name": "X-Key", "secretKeyRef": reference}]}
    spec = freeze(resolved([warmed(request, template=template), held])).template["spec"]
    copy = spec["containers"][0]["env"][0]["valueFrom"]
    assert copy["secretKeyRef"] != reference
    assert copy in [each.get("valueFrom") for each in spec["initContainers"][0]["env"]]


def test_a_hook_runs_without_it_and_a_baseline_with_that_of_its_containers():
    warm, cold = (freeze(resolved([each])) for each in (warmed(proxy=True), COLD))
    job = hook_template(warm.template, Hook(name="migrate", command=["true"]), "job")
    assert "initContainers" not in job["spec"]
    for stable, canary in [(warm, cold), (cold, warm)]:
        assert sidecars(copies.baseline("baseline", stable, canary, "NEW")) == sidecars(stable)


@pytest.mark.parametrize("is_up", [True, False])
def test_its_time_counts_once_the_server_is_ready(is_up):
    template = freeze(resolved([warmed({}, {"timeout": "30s"})])).template
    running = {"state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}}}
    status = {
        "initContainerStatuses": [{"name": WARM_UP, **running}],
        "containerStatuses": [{"name": "app", "ready": is_up, **running}],
    }
    start = start_of(template | {"status": status})
    assert start == ({"container": WARM_UP, "allowance": 150} if is_up else None)


def test_a_plan_shows_it_and_counts_its_requests():
    record = KnownHistory(lambda _: None, lambda _: None, 0)
    (planned,) = plan(valid([COLD]), valid([warmed()]), record, with_patches=False).services
    assert "adds its warm-up" in planned.what and planned.peak.cpu == 0.05


@pytest.mark.parametrize("is_shared", [False, True], ids=["by an edit", "by a pin"])
@pytest.mark.parametrize("versions", [(warmed(), COLD), (COLD, warmed())])
def test_a_rollback_puts_it_back_as_it_was(tmp_path, versions, is_shared):
    site = Site(tmp_path)
    v1, v2 = (site.release({"shop.yaml": text(each)}) for each in versions)
    site.record("Healthy", v1)
    site.record("Healthy", v2, recent=[v1.left()])
    if is_shared:
        site.record("Healthy", v2, cluster="other")
    site.run("rollback", "shop/shop", "--cluster", "default")
    now = site.read().services[SHOP].service
    assert (now.revision, now.warm_up) == (v1.revision, resolved([versions[0]]).warm_up)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (service(warmUp=[{"path": "/"}]), "spec.warmUp: must be a mapping"),
        (warmed({"pth": "/"}), "requests[0].pth: unknown field; did you mean 'path'"),
        (warmed({"path": "/a b"}), "percent-encode any space"),
        (warmed({"path": "/\r\nX: y"}), "requests[0].path:"),
        (warmed({"headers": {"X": "a\r\nY: b"}}), "headers.X: must be one line"),
        (warmed({"headers": {"X: y": "a"}}), "must be a header's name"),
        (warmed({"headers": {"content-length": "1"}}), "is the warm-up's own to send"),
        (warmed({"body": "a"}), "body: a GET request has none"),
        (warmed({"method": "POST", "body": {"a": 1}}), "requests[0].body: must be text"),
        (warmed({"method": "POST", "body": "a" * 70_000}), "at most 64 KiB"),
        (warmed({"timeout": "0s"}), "timeout: must be longer than 0s"),
        (warmed({"port": 80}), "is the Service's port; write the container's, 8080"),
        (warmed({"port": "web"}), "requests[0].port: no container has a port called 'web'"),
        (warmed(ports=[]), "requests[0].port: is required"),
        (warmed(settings={"resources": {"limit": {}}}), "spec.warmUp.resources.limit:"),
        (warmed(service={"publishNotReadyAddresses": True}), "pods that are not warm"),
        (warmed(template=pod(name=WARM_UP)), "rename yours"),
    ],
)
def test_what_cannot_work_is_refused_with_its_place(document, words):
    assert words in problem([document])
