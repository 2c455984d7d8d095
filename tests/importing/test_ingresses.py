"""Weights by ingress-nginx or an ALB, and matches of headers and cookies, outlive an import."""

import json

import pytest

from reconciler.importing.inventory import source_of
from reconciler.importing.translate import translate
from reconciler.render.manifests import traffic_objects
from reconciler.render.pools import divided
from tests.importing.test_import import Outcome
from tests.importing.test_neighbours import BOTH, TILL, front, rollout, workload
from tests.routers.ingresses import (
    ALB,
    NEW,
    NGINX,
    OLD,
    alb_shares,
    layout,
    nginx_shares,
    own_ingress,
)
from tests.support.documents import document, valid

PLAIN = own_ingress({"/": ("till", {"number": 80})})
BY_ACTION = own_ingress({"/": ("root", {"name": "use-annotation"})})
BY_ALB = {"ingress": "web", "servicePort": 80, "rootService": "root"}


def argo(ingress, *steps, service=None, **routing):
    till = rollout(*steps, **BOTH, trafficRouting=routing)
    return Outcome([till, service or front(), front("till-next"), ingress])


def flagger(provider, **analysis):
    spec = {
        "targetRef": {"kind": "Deployment", "name": "till"},
        "provider": provider,
        "service": {"port": 80},
        "metricsServer": "http://prometheus.test",
        "analysis": analysis,
    }
    if provider == "nginx":
        spec["ingressRef"] = {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "name": "web",
        }
    return [workload(), document("flagger.app/v1beta1", "Canary", "till", spec=spec), PLAIN]


def at_first_stage(found):
    service = valid([found.documents]).services[TILL].service
    traffic = found.stages[0]["traffic"]
    match = {k: v for k, v in found.stages[0].items() if k in ("header", "cookie")}
    at = layout(service, {OLD: 100 - traffic, NEW: traffic}, **match)
    return [*traffic_objects(service, at), divided(found.all("Ingress")[0], service, at)]


def test_argos_nginx_keeps_its_weights_and_its_cookie():
    nginx = {"stableIngress": "web", "additionalIngressAnnotations": {"canary-by-cookie": "beta"}}
    objects = at_first_stage(argo(PLAIN, {"setWeight": 5}, nginx=nginx))
    assert nginx_shares(objects) == {OLD: 95, NEW: 5}
    assert nginx_shares(objects, headers={"cookie": "beta=always"}) == {NEW: 100}


def test_an_ingress_with_only_a_default_backend_gets_such_a_canary():
    spec = {"defaultBackend": {"service": {"name": "till", "port": {"number": 80}}}}
    *_, canary, _ = at_first_stage(argo(PLAIN | {"spec": spec}, nginx={"stableIngress": "web"}))
    backend = {"service": {"name": f"till-{NEW}", "port": {"number": 80}}}
    assert canary["spec"] == {"defaultBackend": backend}
    assert canary["metadata"]["annotations"][f"{NGINX}canary-weight"] == "25"


def test_argos_alb_keeps_its_weights_its_stickiness_and_its_wildcards():
    sticky = {"enabled": True, "durationSeconds": 60}
    match = [{"headerName": "x", "headerValue": {"exact": "qa.*"}}]
    steps = ({"setHeaderRoute": {"name": "qa", "match": match}}, {"setWeight": 25})
    live = at_first_stage(argo(BY_ACTION, *steps, alb=BY_ALB | {"stickinessConfig": sticky}))[-1]
    assert alb_shares(live, headers={"x": "qa1"}) == {f"till-{OLD}": 75, f"till-{NEW}": 25}
    assert alb_shares(live, headers={"x": "qa.1"}) == {f"till-{NEW}": 100}
    action = json.loads(live["metadata"]["annotations"][f"{ALB}actions.root"])
    assert action["forwardConfig"]["targetGroupStickinessConfig"] == sticky


def test_an_alb_that_reaches_node_ports_goes_on_working_without_weights():
    found = argo(BY_ACTION, service=front(type="NodePort"), alb=BY_ALB)
    assert "routes" not in found.spec and "weights need alb" in found.notes
    assert alb_shares(found.all("Ingress")[0]) == {"till": 100}


def test_flaggers_nginx_keeps_its_weights_and_metrics_and_its_canary_is_deleted():
    metrics = [{"name": "request-success-rate", "thresholdRange": {"min": 98}}]
    given = flagger("nginx", stepWeight=5, maxWeight=10, metrics=metrics)
    found = Outcome(given)
    assert nginx_shares(at_first_stage(found)) == {OLD: 95, NEW: 5}
    assert "nginx_ingress_controller_requests{canary=~" in str(found.documents)
    commands = translate(source_of(each, "default") for each in given).handover
    assert "kubectl delete -n shop ingress/web-canary --ignore-not-found" in commands


@pytest.mark.parametrize(
    ("provider", "headers", "match"),
    [
        (
            "istio",
            {"cookie": {"regex": ".*a=1.*"}},
            {"header": {"name": "cookie", "regex": ".*a=1.*"}},
        ),
        ("istio", {"x": {"prefix": "a."}}, {"header": {"name": "x", "regex": r"a\..*"}}),
        ("nginx", {"cookie": {"exact": "a"}}, {"cookie": {"name": "a", "value": "always"}}),
        ("nginx", {"x": {"regex": "a|b"}}, {"header": {"name": "x", "regex": ".*(?:a|b).*"}}),
        ("nginx", {"x": {"regex": "(?!a)"}}, {}),
        ("nginx", {"x": {"regex": "a{1,2}"}}, {}),
    ],
)
def test_flaggers_match_means_the_same_or_is_named(provider, headers, match):
    found = Outcome(flagger(provider, iterations=2, match=[{"headers": headers}]))
    assert {k: v for k, v in found.stages[0].items() if k in ("header", "cookie")} == match
    assert ("header is left out" in found.notes) == (not match)
