"""What we render and split, against Istio's and Gateway API's own CRDs on a real API server.

Those CRDs are optional, so our own account of their fields and defaults checks the same routes.
"""

import copy
from dataclasses import replace

import pytest
from jsonschema import ValidationError

from reconciler.core.header_mirror import NO_HEADER_MIRROR, HeaderMirrorRouting
from reconciler.core.objects import dig
from reconciler.render.manifests import midway_layout, settled_layout, traffic_objects
from reconciler.routers import REF_KINDS
from reconciler.routers.common.split import split
from reconciler.sandbox.api import ApiError
from tests.routers.schemas import VALIDATORS
from tests.support import outside
from tests.support.documents import SHOP, document, resolved, routed
from tests.support.official_crds import official_crds

KINDS = ("HTTPRoute", "GRPCRoute", "VirtualService", "DestinationRule")
NEW, THIRD = "0123456789", "bbbbbbbbb2"
HEADER = ("X-Canary", "1")


@pytest.fixture
def store(sandbox):
    with official_crds(sandbox.api, dict.fromkeys(KINDS, "v1"), outside.FOLDER / "crds") as store:
        yield store


def shop():
    gateway = {"name": "web", "namespace": "default"}
    options = {"trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}}}
    istio = {"router": "istio", "options": options}
    routes = [{"gateway": gateway}, istio, istio | {"gateway": gateway, "hosts": ["shop.test"]}]
    routes.append({"kind": "GRPCRoute", "gateway": gateway, "hosts": ["rpc.test"], "port": "rpc"})
    ports = [{"name": "http", "port": 80}, {"name": "rpc", "port": 81}]
    return resolved([routed(*routes, ports=ports)])


def layouts(service):
    midway = midway_layout(service, [NEW])
    unweighted = replace(midway, weights={service.revision: 100})
    yield settled_layout(service)
    for layout in (unweighted, midway, midway_layout(service, [NEW, THIRD])):
        yield replace(layout, header_mirror=NO_HEADER_MIRROR)
        for header, mirror in ((HEADER, 0), (None, 100), (HEADER, 25)):
            yield replace(layout, header_mirror=HeaderMirrorRouting(NEW, header, mirror))


def own_routes():
    ours, other = ({"name": name, "port": 80} for name in ("shop", "other"))
    mirror = {"type": "RequestMirror", "requestMirror": {"backendRef": other}}
    shared = [each | {"weight": 50} for each in (ours, other)]
    beta = {"headers": [{"name": "beta", "value": "1"}]}
    for kind, match in (
        ("HTTPRoute", {"path": {"value": "/a"}}),
        ("GRPCRoute", {"method": {"service": "a"}}),
    ):
        rules = [
            {"name": "all", "backendRefs": [ours]},
            {"matches": [match, beta], "backendRefs": shared, "filters": [mirror]},
            {"matches": [{"headers": [{"name": "x-canary", "value": "1"}]}], "backendRefs": [ours]},
        ]
        yield document(REF_KINDS[kind], kind, "own", spec={"rules": rules})
    ours, other = ({"destination": {"host": name}} for name in ("shop", "other"))
    shared = [each | {"weight": 50} for each in (ours, other)]
    http = [
        {"match": [{"uri": {"prefix": "/a"}}], "route": shared, "mirrors": [other]},
        {"route": [ours], "mirror": other["destination"], "mirrorPercentage": {"value": 0.5}},
    ]
    spec = {"hosts": ["shop"], "http": http, "tcp": [{"route": [ours]}]}
    yield document(REF_KINDS["VirtualService"], "VirtualService", "own", spec=spec)


def store_every_route(store):
    """Returns one of each kind that we make."""
    service, made = shop(), {}
    for layout in layouts(service):
        for each in traffic_objects(service, layout):
            if each["kind"] != "Service":
                made[each["kind"]] = store(each)
        for own in own_routes():
            stored = store(split(own, SHOP, layout.weights, layout.header_mirror))
            assert split(stored, SHOP, layout.weights, layout.header_mirror) == stored
            assert split(store(own), SHOP, layout.weights, layout.header_mirror) == stored
            assert store(split(stored, SHOP, {})) == store(own)
    return made


def spoilt(manifest, field, change):
    manifest = copy.deepcopy(manifest)
    change(dig(manifest, "spec", field)[0])
    return manifest


def test_our_routes_have_only_the_fields_that_routers_know():
    def checked(manifest):
        VALIDATORS[manifest["kind"]].validate(manifest["spec"])
        return manifest

    made = store_every_route(checked)
    assert made.keys() == set(KINDS)
    for faulty in (
        spoilt(made["VirtualService"], "http", lambda x: x.update(mirorr={})),
        spoilt(made["DestinationRule"], "subsets", lambda x: x.update(name=1)),
        spoilt(made["HTTPRoute"], "rules", lambda x: x["backendRefs"][0].pop("port")),
    ):
        with pytest.raises(ValidationError):
            checked(faulty)


def test_a_split_is_the_same_before_and_after_the_server_fills_in_defaults(sandbox):
    def defaulted(manifest):
        plural = f"{manifest['kind'].lower()}s"
        path = f"/apis/{manifest['apiVersion']}/namespaces/default/{plural}?dryRun=All"
        metadata = manifest["metadata"] | {"namespace": "default"}
        stored = sandbox.api.create(path, manifest | {"metadata": metadata})
        return manifest | {"spec": stored["spec"]}

    made = store_every_route(defaulted)
    assert made["HTTPRoute"]["spec"]["rules"][0]["backendRefs"][0]["kind"] == "Service"


@outside.needs("crds")
def test_the_official_crds_accept_our_routes_and_refuse_faulty_ones(store):
    made = store_every_route(store)

    def spoil(kind, field, change):
        with pytest.raises(ApiError) as refusal:
            store(spoilt(made[kind], field, change))
        return str(refusal.value)

    assert "unknown field" in spoil("VirtualService", "http", lambda x: x.update(mirorr={}))
    assert "must be of type" in spoil("DestinationRule", "subsets", lambda x: x.update(name=1))
    for kind in ("HTTPRoute", "GRPCRoute"):
        by_cel = spoil(kind, "rules", lambda x: x["backendRefs"][0].pop("port"))
        assert "Must have port for Service reference" in by_cel
