from itertools import pairwise

import pytest

from reconciler.core.bundled import bundled
from reconciler.core.header_mirror import NO_HEADER_MIRROR, HeaderMirrorRouting
from reconciler.render.layout import Layout
from reconciler.render.manifests import traffic_objects
from reconciler.render.workloads import freeze
from reconciler.repository.loader import Loader
from reconciler.routers.common.abilities import cannot_route
from tests.support.files import files_of

TEMPLATE = "templates/routers/ingress-nginx.yaml"
CANARY = "nginx.ingress.kubernetes.io/canary"
OLD, NEW, THIRD = "ccccccccc1", "aaaaaaaaa2", "bbbbbbbbb3"  # the stable one sorts last


def load(route="hosts: [shop.test, www.shop.test]"):
    service = f"""
apiVersion: reconciler.dev/v1beta1
kind: Service
metadata: {{name: shop, namespace: shop}}
spec:
  ports: [{{name: http, port: 80}}]
  routes: [{{router: ingress-nginx, {route}}}]
  template: {{spec: {{containers: [{{name: app, image: app}}]}}}}
"""
    template = (bundled("examples-repo") / TEMPLATE).read_text()
    repository = Loader("", None, None).load(files_of({"shop.yaml": service, TEMPLATE: template}))
    assert repository.problems == ()
    (declared,) = repository.services.values()
    return declared.service


def ingresses(weights, service=None, header_mirror=NO_HEADER_MIRROR):
    service = service or load()
    revisions = dict.fromkeys((OLD, NEW, THIRD), freeze(service))
    made = traffic_objects(service, Layout(revisions, {}, weights, "", OLD, header_mirror))
    return [each for each in made if each["kind"] == "Ingress"]


def revision(ingress):
    paths = [path for rule in ingress["spec"]["rules"] for path in rule["http"]["paths"]]
    (name,) = {path["backend"]["service"]["name"] for path in paths}
    return name.removeprefix("shop-")


def shares(main, canary=None):
    assert CANARY not in main["metadata"]["annotations"]
    if canary is None or revision(canary) == revision(main):
        return {revision(main): 100}
    weight = int(canary["metadata"]["annotations"][f"{CANARY}-weight"])
    return {revision(main): 100 - weight, revision(canary): weight}


def test_a_settled_service_has_one_ingress():
    (main,) = ingresses({OLD: 100})
    backend = {"service": {"name": f"shop-{OLD}", "port": {"number": 80}}}
    http = {"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]}
    assert (main["metadata"]["namespace"], main["metadata"]["name"]) == ("shop", "shop.main")
    assert main["spec"] == {
        "ingressClassName": "nginx",
        "rules": [{"host": "shop.test", "http": http}, {"host": "www.shop.test", "http": http}],
    }


@pytest.mark.parametrize("percent", [1, 30, 50, 99])
def test_the_canary_has_the_new_revisions_weight(percent):
    main, canary = ingresses({NEW: percent, OLD: 100 - percent})
    assert (revision(main), revision(canary)) == (OLD, NEW)
    assert main["metadata"]["name"] > canary["metadata"]["name"]  # so it is read first
    assert canary["metadata"]["annotations"] == {CANARY: "true", f"{CANARY}-weight": str(percent)}


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ({OLD: 70, NEW: 10, THIRD: 20}, {OLD: 80, THIRD: 20}),
        ({OLD: 10, NEW: 60, THIRD: 30}, {OLD: 10, NEW: 90}),
    ],
)
def test_a_third_revisions_share_goes_to_the_busiest(weights, expected):
    assert shares(*ingresses(weights)) == expected


@pytest.mark.parametrize("end", [NEW, OLD])
def test_between_two_writes_requests_go_only_where_they_went_or_will_go(end):
    steps = [{OLD: 100}, {OLD: 90, NEW: 10}, {OLD: 10, NEW: 90}, {end: 100}]
    for before, after in pairwise(steps):
        (_, *old_canary), (new_main, *_) = ingresses(before), ingresses(after)
        assert shares(new_main, *old_canary) in (before, after)


def test_a_rollback_changes_the_main_ingress_so_that_the_loop_waits_for_it():
    during, _ = ingresses({OLD: 90, NEW: 10})
    (after,) = ingresses({OLD: 100})
    assert during["spec"] == after["spec"]
    assert during["metadata"]["annotations"] != after["metadata"]["annotations"]


def test_options():
    service = load(
        "options: {ingressClassName: inner, path: /api, pathType: Exact,"
        " tls: [{secretName: shop}], annotations: {a.test/b: '{{ c }}'}}"
    )
    main, canary = ingresses({OLD: 90, NEW: 10}, service)
    assert main["spec"]["tls"] == [{"secretName": "shop"}]
    assert main["metadata"]["annotations"]["a.test/b"] == "{{ c }}"
    for each in (main, canary):
        (rule,) = each["spec"]["rules"]
        (path,) = rule["http"]["paths"]
        assert "host" not in rule
        assert each["spec"]["ingressClassName"] == "inner"
        assert (path["path"], path["pathType"]) == ("/api", "Exact")


@pytest.mark.parametrize("weights", [{OLD: 100}, {OLD: 70, NEW: 10, THIRD: 20}])
def test_a_header_leads_to_the_canary_whatever_its_weight(weights):
    main, canary = ingresses(weights, header_mirror=HeaderMirrorRouting(NEW, ("X-Canary", "1")))
    assert (revision(main), revision(canary)) == (OLD, NEW)
    assert canary["metadata"]["annotations"] == {
        CANARY: "true",
        f"{CANARY}-weight": str(weights.get(NEW, 0)),
        f"{CANARY}-by-header": "X-Canary",
        f"{CANARY}-by-header-value": "1",
    }
    assert main != ingresses(weights)[0]  # so the controller waits when the header goes


def test_it_has_a_header_and_no_mirror():
    assert cannot_route(load(), header=True, mirror=False) == ""
    assert f"{TEMPLATE} never reads `route.mirror`" in cannot_route(
        load(), header=True, mirror=True
    )
