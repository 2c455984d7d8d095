"""Routes of every sort, on the real API server."""

from collections import Counter

import pytest

from reconciler.core.bundled import bundled
from tests.support.project import GATEWAY, SAFE_DRAIN, policy
from tests.support.waiting import eventually
from tests.support.witness import Requests

GATEWAY_API, ISTIO = "gateway.networking.k8s.io/v1", "networking.istio.io/v1"
TRAEFIK = "traefik.io/v1alpha1"
HALFWAY = [{"traffic": 50, "approval": True}]


def own_route(project, name, host):
    rules = [
        {"backendRefs": [{"name": "shop", "port": 80}]},
        {
            "matches": [{"path": {"value": "/shared"}}],
            "backendRefs": [{"name": "shop", "port": 80}, {"name": "other", "port": 80}],
        },
        {"matches": [{"path": {"value": "/pay"}}], "backendRefs": [{"name": "shop", "port": 80}]},
    ]
    spec = {"parentRefs": [GATEWAY], "hostnames": [host], "rules": rules}
    route = project.object("HTTPRoute", name, GATEWAY_API, spec=spec)
    route["metadata"]["annotations"] = {"reconciler.dev/stable-rules": "rules[2]"}
    return route


def weights(project, name, rule=0):
    backends = project.get("httproutes", name)["spec"]["rules"][rule]["backendRefs"]
    return {backend["name"]: backend["weight"] for backend in backends}


def test_the_users_own_routes_are_split_and_given_back(project, gateway, subtests):
    def release(version, *names):
        refs = [{"ref": {"kind": "HTTPRoute", "name": name}} for name in names]
        return project.service(version, routes=refs)

    project.create("httproutes", own_route(project, "outside", project.host))
    v1 = project.deploy(
        shop=release("v1", "outside", "in-git"),
        route=own_route(project, "in-git", f"git.{project.host}"),
        policy=policy(drain=SAFE_DRAIN, stages=HALFWAY),
    )
    with Requests(gateway, project.host) as one, Requests(gateway, f"git.{project.host}") as two:
        v2 = project.reaches(
            commit=project.push(shop=release("v2", "outside", "in-git")), gate="approval"
        )
        old, new = (f"shop-{status['revision']}" for status in (v1, v2))
        with subtests.test("each rule is split by its own weights"):
            for name in ("outside", "in-git"):
                assert weights(project, name) == {old: 50, new: 50}
                assert weights(project, name, rule=1) == {old: 1, new: 1, "other": 2}
                assert weights(project, name, rule=2) == {old: 100, new: 0}

        # Whoever keeps the route applies it again.
        original = own_route(project, "outside", project.host)["spec"]
        project.api.patch(project.path("httproutes", "outside"), {"spec": original})
        eventually(lambda: weights(project, "outside") == {old: 50, new: 50})

        # A broken file holds the split, and a suspension lets people change it.
        routes, good = project.record("httproutes"), project.origin.show("main", "shop.yaml")
        project.push(shop="kind: [Service\n")
        project.reaches(phase="Invalid")
        project.push(shop=good)
        project.reaches(gate="approval")
        with subtests.test("a broken file leaves the route as it is"):
            assert len({each["metadata"]["generation"] for each in routes.versions("in-git")}) == 1
        project.steer("suspend")
        project.reaches(gate="suspend")
        by_hand = {"spec": {"hostnames": [f"git.{project.host}", "by-hand.test"]}}
        project.api.patch(project.path("httproutes", "in-git"), by_hand)
        project.push(marker=project.object("ConfigMap", "marker"))
        eventually(lambda: project.get("configmaps", "marker"))
        with subtests.test("a suspension keeps a change by hand"):
            assert "by-hand.test" in project.get("httproutes", "in-git")["spec"]["hostnames"]
        project.steer("resume")
        project.reaches(gate="approval")
        eventually(lambda: len(project.get("httproutes", "in-git")["spec"]["hostnames"]) == 1)

        project.steer("approve")
        project.reaches(phase="Healthy")
        project.push(shop=release("v2"))
        for name in ("outside", "in-git"):
            eventually(lambda name=name: list(weights(project, name)) == ["shop"])
    assert one.answers.keys() == two.answers.keys() == {"200 v1", "200 v2"}


def test_istio_and_a_repositorys_own_router_follow_the_same_stages(project):
    def release(version):
        options = {"trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}}
        routes = [
            {"router": "istio", "options": options},
            {"ref": {"kind": "VirtualService", "name": "theirs"}, "options": options},
            {"router": "ingress-nginx", "hosts": [project.host]},
        ]
        return project.service(version, routes=routes)

    def destinations(name):
        (rule,) = project.get("virtualservices", name)["spec"]["http"]
        return {each["destination"]["subset"]: each["weight"] for each in rule["route"]}

    host = f"shop.{project.namespace}.svc.cluster.local"
    spec = {"hosts": ["shop.test"], "http": [{"route": [{"destination": {"host": host}}]}]}
    project.create("virtualservices", project.object("VirtualService", "theirs", ISTIO, spec=spec))
    router = "templates/routers/ingress-nginx.yaml"
    project.origin.push({router: (bundled("examples-repo") / router).read_text()})
    v1 = project.deploy(shop=release("v1"), policy=policy(stages=HALFWAY))["revision"]
    v2 = project.reaches(commit=project.push(shop=release("v2")), gate="approval")["revision"]

    assert destinations("shop") == destinations("theirs") == {v1: 50, v2: 50}
    for revision in (v1, v2):
        rule = project.get("destinationrules", f"shop-{revision}")["spec"]
        assert rule["subsets"][0]["labels"]["reconciler.dev/revision"] == rule["subsets"][0]["name"]
        assert rule["trafficPolicy"] == {"tls": {"mode": "ISTIO_MUTUAL"}}
    canary = project.get("ingresses", project.names("ingresses")[0])["metadata"]["annotations"]
    assert canary["nginx.ingress.kubernetes.io/canary-weight"] == "50"

    project.steer("approve")
    project.reaches(phase="Healthy")
    assert destinations("shop") == destinations("theirs") == {v2: 100}
    assert project.names("destinationrules") == [f"shop-{v2}"]
    assert len(project.names("ingresses")) == 1


def test_traefiks_weighted_services_follow_the_stages_and_fail_no_request(project, gateway):
    def release(version):
        routes = [{"router": "traefik"}, {"ref": {"kind": "TraefikService", "name": "own"}}]
        return project.service(version, routes=routes)

    def percent_new(requests):
        answers = Counter(requests.ask() for _ in range(200))
        assert answers.keys() <= {"200 v1", "200 v2"}
        return answers["200 v2"] / 2

    rules = [
        {
            "match": f"Host(`{name}.{project.host}`)",
            "services": [{"kind": "TraefikService", "name": name}],
        }
        for name in ("shop", "own")
    ]
    ingress = project.object("IngressRoute", "web", TRAEFIK, spec={"routes": rules})
    project.create("ingressroutes", ingress)
    spec = {"weighted": {"services": [{"name": "shop", "port": 80}]}}
    project.create("traefikservices", project.object("TraefikService", "own", TRAEFIK, spec=spec))
    stages = [{"traffic": 20, "approval": True}]
    project.deploy(shop=release("v1"), policy=policy(drain=SAFE_DRAIN, stages=stages))

    with (
        Requests(gateway, f"shop.{project.host}") as made,
        Requests(gateway, f"own.{project.host}") as own,
    ):
        project.reaches(commit=project.push(shop=release("v2")), gate="approval")
        # By their pods, which are one and two, the revisions would get 33% and 67%.
        assert [percent_new(made), percent_new(own)] == pytest.approx([20, 20], abs=7)
        project.steer("approve")
        project.reaches(phase="Healthy")
        assert [percent_new(made), percent_new(own)] == [100, 100]
    assert made.answers.keys() == own.answers.keys() == {"200 v1", "200 v2"}


def test_canary_ingresses_and_cookies_follow_the_stages_and_fail_no_request(
    project, gateway, subtests
):
    """Traefik reads ingress-nginx's annotations here."""
    made, own, guarded = (f"{name}.{project.host}" for name in ("made", "own", "guarded"))
    allowed = {"nginx.ingress.kubernetes.io/whitelist-source-range": "192.0.2.0/24"}

    def release(version):
        routes = [
            {"gateway": GATEWAY, "hosts": [project.host]},
            {"router": "ingress-nginx", "hosts": [made]},
            {"router": "ingress-nginx", "hosts": [guarded], "options": {"annotations": allowed}},
            {"router": "ingress-nginx", "ref": {"kind": "Ingress", "name": "own"}},
        ]
        return project.service(version, routes=routes)

    def answers(host, cookies="", times=10):
        requests = Requests(gateway, host, {"Cookie": cookies} if cookies else {})
        return Counter(requests.ask() for _ in range(times))

    classes = "/apis/networking.k8s.io/v1/ingressclasses"
    if not project.api.get(f"{classes}/nginx"):
        spec = {"controller": "k8s.io/ingress-nginx"}
        project.api.create(classes, {"metadata": {"name": "nginx"}, "spec": spec})
    backend = {"service": {"name": "shop", "port": {"number": 80}}}
    rule = {
        "host": own,
        "http": {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]},
    }
    spec = {"ingressClassName": "nginx", "rules": [rule]}
    cookie = {"name": "team", "regex": "qa-.+"}
    stages = [
        {"traffic": 0, "replicas": 1, "cookie": cookie, "approval": True},
        {"traffic": 20, "approval": True},
    ]
    project.deploy(
        shop=release("v1"),
        ingress=project.object("Ingress", "own", "networking.k8s.io/v1", spec=spec),
        policy=policy(drain=SAFE_DRAIN, stages=stages),
    )
    with Requests(gateway, made) as one, Requests(gateway, own) as two:
        project.reaches(commit=project.push(shop=release("v2")), gate="approval")
        with subtests.test("only that cookie leads to the new revision"):
            for host in (project.host, made, own):
                assert answers(host, "a=1; team=qa-7; b=2").keys() == {"200 v2"}
                for others in ("", "myteam=qa-7", "team=qa-; b=2", "a=team=qa-7"):
                    assert answers(host, others).keys() == {"200 v1"}
        with subtests.test("the primary's allow list guards the canary"):
            assert {each[:3] for each in answers(guarded, "team=qa-7")} == {"403"}
        project.steer("approve")
        project.reaches(gate="approval", saying="stage 2")
        with subtests.test("the weights are exact, and not those of the pods"):
            for host in (made, own):
                assert answers(host, times=200)["200 v2"] / 2 == pytest.approx(20, abs=7)
        project.steer("approve")
        project.reaches(phase="Healthy")
        assert answers(made).keys() == answers(own).keys() == {"200 v2"}
    assert one.answers.keys() == two.answers.keys() == {"200 v1", "200 v2"}
    assert len(project.api.list(project.path("ingresses"))) == 3
