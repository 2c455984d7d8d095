"""What `proxy` makes of a service, and where it is refused."""

import pytest

from reconciler.controller import service_rollout
from reconciler.controller.autoscaling import sizing
from reconciler.plan.plan import plan
from reconciler.plan.starting_point import KnownHistory
from reconciler.render import copies, haproxy, sidecar
from reconciler.render.hooks import hook_template
from reconciler.render.workloads import freeze
from reconciler.spec.hooks import Hook
from tests.support.commands import Site
from tests.support.documents import SHOP, pod, problem, rendered, resolved, service, text, valid

HTTP = {"name": "http", "port": 80, "targetPort": 8080}
NAMED = [{"name": "web", "containerPort": 8080}]


def proxied(*ports, proxy=True, **spec):
    return service(proxy=proxy, ports=list(ports or [HTTP]), **spec)


def pod_of(document):
    return freeze(resolved([document])).template["spec"]


def with_pod(**fields):
    return {"spec": pod()["spec"] | fields}


@pytest.mark.parametrize(
    ("port", "target"),
    [
        (HTTP, 28080),
        ({"port": 80}, 20080),
        ({"port": 81, "targetPort": "web"}, 28080),
        ({"name": "grpc-api", "port": 50051}, 20051),
        ({"name": "api", "port": 9999, "appProtocol": "kubernetes.io/h2c"}, 29999),
        ({"name": "https", "port": 444}, None),
        ({"name": "http", "port": 443}, None),
        ({"name": "http-metrics", "port": 9090}, None),
        ({"name": "http", "port": 80, "appProtocol": "redis"}, None),
        ({"name": "http", "port": 80, "protocol": "UDP"}, None),
        ({"name": "db", "port": 5432}, None),
    ],
)
def test_only_ports_known_to_be_plain_http_lead_to_it(port, target):
    other = {"name": "http-other", "port": 7000}
    document = proxied(other, {"name": "main"} | port, template=pod(ports=NAMED))
    for each in rendered([document], "Service"):
        assert [x.get("targetPort") for x in each["spec"]["ports"]] == [27000, target]


def test_ports_may_be_listed_or_routed_and_never_clash():
    ports = [{"name": "a", "port": 1, "targetPort": 9999}, {"name": "b", "port": 19999}]
    template = pod(ports=[{"containerPort": 30000}])
    found = resolved([proxied(*ports, proxy={"ports": ["a", 19999]}, template=template)])
    assert ([x.target_port for x in found.ports], found.proxy.metrics_port) == (
        [29999, 30001],
        30002,
    )
    routed = resolved([proxied(*ports, routes=[{"gateway": {"name": "web"}, "port": "b"}])])
    assert [x.target_port for x in routed.ports] == [9999, 29999]


def test_a_revision_depends_on_what_its_author_wrote_alone(monkeypatch):
    plain, first = resolved([service(ports=[HTTP])]).revision, resolved([proxied()]).revision
    assert (plain, first) == ("ca88489f9a", "b2ef5daf02")
    assert resolved([proxied(proxy=False)]).revision == plain
    assert resolved([proxied(proxy={"image": "own/haproxy:3"})]).revision not in (plain, first)

    before = pod_of(proxied())
    monkeypatch.setattr(sidecar, "IMAGE", "haproxy:9")
    monkeypatch.setattr(haproxy, "HOOK_PATH", "/later")
    later = proxied(overrides={"drainTimeout": "1m"})
    assert resolved([later]).revision == first and pod_of(later) != before


def test_it_is_stored_whole():
    found = resolved([proxied(proxy={"image": "own:1", "resources": {"limits": {"cpu": 2}}})])
    accepted = service_rollout.Accepted(
        found, service_rollout.Blame(found.fingerprint, "a" * 40), ()
    )
    assert (
        service_rollout.ACCEPTED.decode(service_rollout.ACCEPTED.encode(accepted)).service == found
    )


def test_the_server_waits_for_it_and_keeps_its_own_grace():
    container = {"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "sleep 20"]}}}}
    container["livenessProbe"] = {"tcpSocket": {"port": 8080}}
    spec = pod_of(proxied(template=pod(**container), overrides={"drainTimeout": "2m"}))
    (proxy,), (app,) = spec["initContainers"], spec["containers"]
    assert (proxy["name"], proxy["restartPolicy"]) == ("reconciler-proxy", "Always")
    assert {"name": "proxy-metrics", "containerPort": 29999} in proxy["ports"]
    assert "\nsleep 20\n" in proxy["lifecycle"]["preStop"]["exec"]["command"][-1]
    assert app["lifecycle"] == {"preStop": {"httpGet": {"path": "/drained", "port": 29999}}}
    assert spec["terminationGracePeriodSeconds"] == 20 + 120 + 30
    assert app["livenessProbe"]["terminationGracePeriodSeconds"] == 20 + 30


def test_it_has_limits_where_a_quota_may_need_them_and_both_can_be_replaced():
    def settings(**fields):
        (proxy,) = pod_of(proxied(**fields))["initContainers"]
        return proxy["image"], proxy["resources"].get("limits")

    assert settings() == (sidecar.IMAGE, None)
    assert settings(template=pod(resources={"limits": {"memory": "1Gi"}}))[1] == {"memory": "512Mi"}
    own = {"image": "own:1", "resources": {"limits": {"cpu": "2"}}}
    assert settings(proxy=own) == ("own:1", {"cpu": "2"})


def test_a_hook_runs_without_it_and_a_baseline_with_that_of_its_containers():
    with_it, without = (freeze(resolved([proxied(proxy=each)])) for each in (True, False))
    job = hook_template(with_it.template, Hook(name="migrate", command=["true"]), "job")["spec"]
    assert "initContainers" not in job and job["terminationGracePeriodSeconds"] == 30
    for stable, canary in [(with_it, without), (without, with_it)]:
        copy = copies.baseline("baseline", stable, canary, "NEW").template["spec"]
        assert copy.get("initContainers") == stable.template["spec"].get("initContainers")


def test_the_autoscaler_reads_it_unless_told_otherwise():
    def port(**pods):
        scaling = {"min": 1, "max": 3, "burstCapacity": 0, "source": {"pods": pods}}
        return resolved([proxied(autoscaling=scaling)]).autoscaling.source.pods.port

    assert port() == port(port="proxy-metrics") == "proxy-metrics"
    assert port(metric="vllm:num_requests_running") == 8080


def test_the_autoscaler_reads_a_pod_from_before_it_as_it_did():
    found = resolved([proxied(autoscaling={"min": 1, "burstCapacity": 0, "source": "pods"})])
    summary = {"counts": True, "ready": True, "address": "192.0.2.1"}
    live = [
        {"kind": "Pod", "metadata": {"name": name}, "summary": summary | {"ports": ports}}
        for name, ports in {"old": {}, "new": {"proxy-metrics": 29999}}.items()
    ]
    addresses = sizing.metrics_addresses(found, found.autoscaling.source.pods, live)
    assert addresses == {"old": "http://192.0.2.1:8080", "new": "http://192.0.2.1:29999"}


def test_a_plan_shows_it_and_counts_its_requests():
    before, after = (valid([proxied(proxy=each)]) for each in (False, True))
    record = KnownHistory(lambda _: None, lambda _: None, 0)
    (planned,) = plan(before, after, record, with_patches=False).services
    assert "adds its proxy" in planned.what and planned.peak.cpu == 0.05


@pytest.mark.parametrize("is_shared", [False, True], ids=["by an edit", "by a pin"])
@pytest.mark.parametrize("was", [True, False])
def test_a_rollback_puts_it_back_as_it_was(tmp_path, was, is_shared):
    site, versions = Site(tmp_path), {True: proxied(), False: service(ports=[HTTP])}
    v1, v2 = (site.release({"shop.yaml": text(versions[each])}) for each in (was, not was))
    site.record("Healthy", v1)
    site.record("Healthy", v2, recent=[v1.left()])
    if is_shared:
        site.record("Healthy", v2, cluster="other")
    site.run("rollback", "shop/shop", "--cluster", "default")
    now = site.read().services[SHOP].service
    assert (now.revision, bool(now.pinned_to)) == (v1.revision, is_shared)
    assert (bool(now.proxy), now.ports[0].target_port) == (was, 28080 if was else 8080)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (proxied(proxy="yes"), "spec.proxy: must be true or false"),
        (proxied(proxy={"imag": "a"}), "spec.proxy.imag: unknown field; did you mean"),
        (proxied(proxy={"resources": {"limit": {}}}), "spec.proxy.resources.limit:"),
        (proxied(proxy={"ports": ["htp"]}), "spec.proxy.ports[0]: the service has no port htp"),
        (proxied(HTTP | {"protocol": "UDP"}, proxy={"ports": [80]}), "port 80 is not TCP"),
        (service(proxy=True), "spec.proxy: no port is known to speak HTTP"),
        (proxied({"port": 5432}), "give one `appProtocol: http`"),
        (proxied(HTTP | {"targetPort": "web"}), "spec.ports[0].targetPort: no container has"),
        (proxied(service={"clusterIP": "None"}), "cannot go with a headless Service"),
        (proxied(template=with_pod(hostNetwork=True)), "spec.hostNetwork: would open"),
        (proxied(template=with_pod(os={"name": "windows"})), "only on Linux"),
        (proxied(template=pod(name="reconciler-proxy")), "containers[0].name: is the name of"),
        (
            proxied(template=pod(ports=[{"name": "proxy-metrics", "containerPort": 1}])),
            "ports[0].name: is the name of a port of the proxy",
        ),
        (
            proxied(template=pod(lifecycle={"preStop": {"exec": {"command": ["./quit"]}}})),
            "containers[0].lifecycle.preStop: a container has one such hook",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_place(document, words):
    assert words in problem([document])
