import pytest

from reconciler.core import labels
from reconciler.core.header_mirror import NO_HEADER_MIRROR, HeaderMirrorRouting
from reconciler.render.layout import Layout
from reconciler.render.manifests import traffic_objects
from reconciler.render.workloads import freeze
from reconciler.routers.common.abilities import cannot_route
from reconciler.routers.common.status import settling_time, unconfirmed
from reconciler.spec.policy import Policy
from tests.support.documents import document, problem, resolved, routed

OLD, NEW = "ccccccccc1", "aaaaaaaaa2"
WEB = {"name": "web", "namespace": "shop"}


def midway(shop, kind, old=None, header_mirror=NO_HEADER_MIRROR):
    service = resolved([shop])
    revisions = {OLD: freeze(resolved([old or shop])), NEW: freeze(service)}
    made = traffic_objects(
        service, Layout(revisions, {}, {NEW: 30, OLD: 70}, "", OLD, header_mirror)
    )
    return [each["spec"] for each in made if each["kind"] == kind]


def test_gateway_api_weights_each_revision_at_its_own_port():
    shop = routed({"gateway": {"name": "web"}, "hosts": ["shop.test"]})
    old = routed(ports=[{"name": "admin", "port": 1}, {"name": "http", "port": 8080}])
    backends = [
        {"name": f"shop-{OLD}", "port": 8080, "weight": 70},
        {"name": f"shop-{NEW}", "port": 80, "weight": 30},
    ]
    assert midway(shop, "HTTPRoute", old) == [
        {"parentRefs": [WEB], "hostnames": ["shop.test"], "rules": [{"backendRefs": backends}]}
    ]


def test_istio_names_only_subsets_that_it_defines():
    options = {"trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}}
    shop = routed({"router": "istio", "gateway": WEB, "hosts": ["*"], "options": options})
    (route,) = midway(shop, "VirtualService")
    rules = midway(shop, "DestinationRule")
    assert (route["gateways"], route["hosts"]) == (["shop/web"], ["*"])
    assert route["http"][0]["route"] == [
        {
            "destination": {
                "host": r["host"],
                "subset": r["subsets"][0]["name"],
                "port": {"number": 80},
            },
            "weight": weight,
        }
        for r, weight in zip(rules, (70, 30), strict=True)
    ]
    assert [rule["trafficPolicy"] for rule in rules] == [options["trafficPolicy"]] * 2


def test_a_mesh_route_leaves_the_other_ports_alone():
    ports = [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]
    (route,) = midway(routed({"router": "istio"}, ports=ports), "VirtualService")
    assert (route["gateways"], route["hosts"]) == (["mesh"], ["shop"])
    assert route["http"][0]["match"] == [{"port": 80}]


def test_one_route_does_not_silently_undo_anothers_traffic_policy():
    strict = {"router": "istio", "options": {"trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}}}
    assert len(midway(routed(strict, strict), "DestinationRule")) == 2
    assert "the same options" in problem([routed(strict, {"router": "istio"})])


def live(api_version, kind, **fields):
    found = document(api_version, kind, "shop", **fields)
    found["metadata"]["generation"] = 2
    return found


def verdict(parent=WEB, generation=2, status="True"):
    accepted = {"type": "Accepted", "status": status, "observedGeneration": generation}
    conditions = [accepted | {"reason": "NotAllowedByListeners"}]
    return {"parentRef": parent, "controllerName": "traefik.io/gateway", "conditions": conditions}


def http_route(parent):
    fields = {"spec": {"parentRefs": [WEB]}, "status": {"parents": [parent]}}
    return live("gateway.networking.k8s.io/v1", "HTTPRoute", **fields)


def waits(route, **policy):
    return settling_time(route, Policy.model_validate(policy))


@pytest.mark.parametrize(
    ("verdicts", "words"),
    [
        ([], "has not confirmed it"),
        ([verdict(generation=1)], "has not confirmed it"),
        ([verdict(WEB | {"sectionName": "tls"})], "has not confirmed it"),
        ([verdict(WEB | {"kind": "Service"})], "has not confirmed it"),
        ([verdict(status="False")], "refuses it: NotAllowedByListeners"),
        ([verdict(WEB | {"kind": "Gateway"})], ""),
    ],
)
def test_every_gateway_confirms_the_present_generation(verdicts, words):
    route = live(
        "gateway.networking.k8s.io/v1",
        "HTTPRoute",
        spec={"parentRefs": [{"name": "first"}, {"name": "web"}]},
        status={"parents": [verdict({"name": "first"}), *verdicts]},
    )
    assert unconfirmed(route) == (words and f"HTTPRoute shop/shop: gateway web {words}")
    assert waits(route) == 0


@pytest.mark.parametrize(
    ("observed", "is_behind"), [(None, 0), ("1", 1), (1, 1), ("2", 0), ("7f9c", 0)]
)
def test_another_router_is_given_time(observed, is_behind):
    route = live("example.com/v1", "Route", status={"observedGeneration": observed})
    assert bool(unconfirmed(route)) == is_behind
    assert [waits(route, drain=drain) for drain in ("0s", "5s")] == [2, 5]
    assert waits(route, routerDelay="20s") == 20


def test_meshes_that_date_no_status_confirm_and_are_given_time():
    istio = live("networking.istio.io/v1", "VirtualService", status={"observedGeneration": "1"})
    parent = verdict() | {"controllerName": "linkerd.io/policy-controller"}
    del parent["conditions"][0]["observedGeneration"]
    for route in (istio, http_route(parent)):
        assert (unconfirmed(route), waits(route)) == ("", 5)


def test_a_load_balancer_that_is_not_known_to_be_quick_is_given_time_and_heeded():
    parent = verdict() | {"controllerName": "networking.gke.io/gateway"}
    assert [waits(http_route(parent)), waits(http_route(parent), routerDelay="8s")] == [30, 8]
    failed = {"type": "Reconciled", "status": "False", "reason": "ReconciliationFailed"}
    parent["conditions"].append(parent["conditions"][0] | failed)
    assert unconfirmed(http_route(parent)).endswith("not put it into effect: ReconciliationFailed")
    balanced = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}
    assert [waits(live("v1", "Service", status=each)) for each in ({}, balanced)] == [1, 30]


def test_a_dropped_rule_is_reported_in_the_gateways_words_if_it_may_be_ours():
    parent = verdict()
    dropped = {"type": "PartiallyInvalid", "reason": "UnsupportedValue", "message": "Dropped Rule"}
    parent["conditions"].append(parent["conditions"][0] | dropped)
    route = http_route(parent)
    assert unconfirmed(route) == ""
    route["metadata"]["annotations"] = {labels.HEADER_MIRROR: "{}"}
    assert unconfirmed(route).endswith("web refuses part of it: UnsupportedValue Dropped Rule")


@pytest.mark.parametrize("value", ["1", "true", "{{ service.name }}", 'a: "b"'])
def test_a_header_and_a_mirror_lead_to_the_canary(value):
    header_mirror, name = HeaderMirrorRouting(NEW, ("X-Canary", value), 25), f"shop-{NEW}"
    shop = routed({"gateway": WEB}, {"router": "istio"})

    (plain,) = midway(shop, "HTTPRoute")[0]["rules"]
    mirror = {"backendRef": {"name": name, "port": 80}, "percent": 25}
    assert midway(shop, "HTTPRoute", header_mirror=header_mirror)[0]["rules"] == [
        plain | {"filters": [{"type": "RequestMirror", "requestMirror": mirror}]},
        {
            "matches": [{"headers": [{"type": "Exact", "name": "X-Canary", "value": value}]}],
            "backendRefs": [{"name": name, "port": 80}],
        },
    ]

    (plain,) = midway(shop, "VirtualService")[0]["http"]
    canary = {"host": name, "subset": NEW, "port": {"number": 80}}
    assert midway(shop, "VirtualService", header_mirror=header_mirror)[0]["http"] == [
        {
            "match": [{"headers": {"x-canary": {"exact": value}}}],
            "route": [{"destination": canary}],
        },
        plain | {"mirror": canary, "mirrorPercentage": {"value": 25}},
    ]


def test_a_header_or_a_mirror_needs_a_route_whose_template_reads_it():
    def why(service):
        return cannot_route(service, header=True, mirror=True)

    assert "has none" in why(resolved([routed()]))
    assert cannot_route(resolved([routed()]), header=False, mirror=False) == ""
    made = resolved([routed({"gateway": WEB}, {"router": "istio"})])
    borrowed = resolved([routed({"ref": {"kind": "VirtualService", "name": "api"}})])
    own = {"routers/istio.yaml": "# route.header\nkind: X # route.header\n"}
    assert why(made) == why(borrowed.but(templates=own)) == ""
    assert "routers/istio.yaml never reads `route.header`" in why(made.but(templates=own))
