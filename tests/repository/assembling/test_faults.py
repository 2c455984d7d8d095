"""A fault is reported, and reaches only the services that depend on it."""

import copy
import json
import random

import pytest

from reconciler.repository.loader import Loader
from reconciler.repository.settled import settled_manifests
from tests.support.documents import (
    SHOP,
    config_map,
    configured_pod,
    control,
    deployment,
    document,
    load,
    policy,
    problem,
    routed,
    secret,
    service,
    text,
    valid,
)
from tests.support.files import files_of

ROUNDS = 3  # wrong values tried in each place
BAD_YAML = "---\n[oops"
BY_REFERENCE = service(workloadRef={"name": "shop"})


def names(keys):
    return sorted(key.name for key in keys)


def shop_and_others():
    return {
        "shop.yaml": service(policy="careful", template=configured_pod()),
        "policy.yaml": policy(),
        "config.yaml": config_map(A="1"),
        "secret.yaml": secret(stringData={"A": "1"}),
        "other.yaml": service("other"),
    }


@pytest.mark.parametrize("path", ["shop.yaml", "policy.yaml", "config.yaml", "secret.yaml"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda good: good + BAD_YAML,
        lambda good: (good + BAD_YAML).encode("utf-16"),
        lambda good: good + "---\n" + text(service("third", replicas="many")),
        lambda good: good.replace("metadata", "metadta"),
        lambda good: "<<<<<<< HEAD\n",
    ],
)
def test_a_broken_file_freezes_those_that_read_it(path, spoil):
    files = shop_and_others()
    sources = valid(files).services[SHOP].sources
    after = load(files | {path: spoil(text(files[path]))})
    other = SHOP._replace(name="other")
    assert after.problem_of(SHOP, sources)
    assert other in after.services
    assert after.problem_of(other, frozenset(["other.yaml"])) is None


def test_a_broken_override_does_not_fall_back_to_the_built_in_policy():
    assert load([service(), text(policy("progressive")) + BAD_YAML]).broken.keys() == {SHOP}


@pytest.mark.parametrize("path", ["shop.yaml", "policy.yaml", "config.yaml"])
def test_a_duplicate_names_both_places_and_neither_counts(path):
    files = shop_and_others()
    repository = load(files | {"z.yaml": files[path]})
    (found,) = repository.problems
    assert str(found).startswith("z.yaml:4:3: metadata.name: ")
    assert f"is also at {path}:1:1" in found.message
    assert names(repository.services) == ["other"]
    assert ("settings" in names(repository.objects)) == (path != "config.yaml")


def test_a_control_counts_once_and_only_in_its_own_file():
    pause, proper = control("Order", action="pause"), "orders/default/shop/shop.yaml"
    assert f"counts only in {proper}" in problem([service(), pause])
    assert load([service(), pause]).services[SHOP].order is None
    assert "is also at" in problem({"a.yaml": service(), proper: [pause, pause]})


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (config_map(A=1), "data.A: must be text"),
        (config_map() | {"stringData": {"A": "1"}}, "stringData: unknown field"),
        (config_map() | {"kind": "Configmap"}, "did you mean 'ConfigMap'?"),
        (secret(data={"A": "hunter2!"}), "data.A: must be base64"),
    ],
)
def test_configuration_that_would_be_lost_is_refused(wrong, words):
    found = problem([wrong])
    assert words in found
    assert "hunter2" not in found


def test_a_stage_that_cannot_fit_names_the_surge_that_it_needs():
    def files(surge):
        stages = [{"traffic": 0, "replicas": 4}]
        return [service(replicas=10, policy="careful"), policy(surge=surge, stages=stages)]

    assert problem(files(3)).startswith("1.yaml:8:")
    assert "a surge of 4 over 10 replicas, but the policy allows 3" in problem(files(3))
    assert names(valid(files(4)).services) == ["shop"]


def test_a_cycle_breaks_only_its_members():
    waits = {"a": "b", "b": "c", "c": "a", "d": "a", "e": "e"}
    repository = load([service(name, after=[{"service": other}]) for name, other in waits.items()])
    assert names(repository.services) == ["d"]
    assert "shop/e waits for shop/e" in repository.broken[SHOP._replace(name="e")].message
    assert "shop/b waits for shop/c" in repository.broken[SHOP._replace(name="a")].message


def test_waiting_for_an_unreadable_service_is_no_second_fault():
    repository = load([service(after=[{"service": "db"}]), text(service("db")) + BAD_YAML])
    assert (names(repository.services), len(repository.problems)) == (["shop"], 1)


def test_an_object_that_a_service_makes_itself_is_refused():
    assert "makes Service shop/shop itself" in problem(
        [routed(), document("v1", "Service", "shop")]
    )


def test_a_workload_is_read_but_never_applied():
    repository = valid([BY_REFERENCE, deployment(replicas=7), deployment("plain")])
    assert names(repository.objects) == ["plain"]
    assert repository.services[SHOP].service.replicas == 7


@pytest.mark.parametrize(
    ("right", "wrong", "applied"),
    [
        ("spec:", "spec:\n  replicas: many", ["plain"]),
        ("reconciler.dev/v1beta1", "v1", ["plain"]),
        ("kind: Service", "kind: Servce", ["plain"]),
        ("    name: shop", "    name: shpo", []),
        ("    name: shop", "    name:", []),
        ("namespace: shop", "namespace: shpo", []),
        ("workloadRef", "worklaodRef", []),
        ("metadata", "metadta", []),
        ("spec:", "spec: [", []),
    ],
)
def test_a_broken_services_workload_is_not_applied_either(right, wrong, applied):
    broken = text(BY_REFERENCE).replace(right, wrong)
    repository = load([broken, deployment(), deployment("plain")])
    assert repository.problems
    assert names(repository.objects) == applied


def test_only_a_dot_file_is_skipped_without_a_notice():
    repository = valid({"a/.gitlab-ci.yml": "stages: []", "a/values.yaml": "a: 1"})
    assert [each.place.path for each in repository.notices] == ["a/values.yaml"]


def everything():
    backends = [{"name": "shop", "port": 80, "weight": 3}, {"name": "old", "kind": "Service"}]
    destinations = [{"destination": {"host": "shop", "port": {"number": 80}}, "weight": 1}] * 2
    template = configured_pod() | {"metadata": {"labels": {"a": "b"}}}
    template["spec"]["containers"][0]["lifecycle"] = {"postStart": {"sleep": {"seconds": 1}}}
    template["spec"]["volumes"] = [
        {"name": "a", "projected": {"sources": [{"secret": {"name": "k"}}]}}
    ]
    routes = [
        {"gateway": {"name": "web", "namespace": "a"}, "hosts": ["a.test"], "port": "http"},
        {"ref": {"kind": "HTTPRoute", "name": "api"}},
        {"ref": {"kind": "VirtualService", "name": "api"}, "options": {"trafficPolicy": {}}},
    ]
    freeze = {"days": ["mon"], "dates": ["2027-01-04"], "hours": "1:00-2:00", "timeZone": "UTC"}
    stages = [{"traffic": 10, "replicas": 1, "pause": "1s", "approval": True}]
    gateway_api, istio = "gateway.networking.k8s.io/v1", "networking.istio.io/v1"
    return {
        "shop.json": routed(*routes, replicas=10, policy="careful", template=template),
        "b.json": service("b", workloadRef={"name": "b"}, after=[{"service": "shop", "for": "1s"}]),
        "deployment.json": deployment("b", replicas=2),
        "policy.json": policy(surge=1, drain="1s", stages=stages, freeze=[freeze]),
        "config.json": config_map(A="1"),
        "secret.json": secret(data={"A": "MQ=="}),
        "a.json": document(
            gateway_api, "HTTPRoute", "api", spec={"rules": [{"backendRefs": backends}]}
        ),
        "v.json": document(
            istio, "VirtualService", "api", spec={"http": [{"route": destinations}]}
        ),
        "orders/default/shop/shop.yaml": control("Order", action="retry", revision="a" * 10),
        "approvals/default/shop/shop.yaml": control(
            "Approval", revision="a" * 10, stage=1, commit="a" * 7
        ),
    }


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


def test_a_wrong_value_anywhere_is_a_problem_and_never_a_crash():
    wrong = [None, True, 0, -1, 1.5, 10**30, "", "x", "a/b", "²", [], [None], [[]], {}, {"a": {}}]
    chance, loader, refused = random.Random(1), Loader("", "default", None), 0
    good = {path: json.dumps(value) for path, value in everything().items()}
    assert valid(good).services
    for path in good:
        for index in [*range(len(list(slots(json.loads(good[path])))))] * ROUNDS:
            mutant = json.loads(good[path])
            holder, key = list(slots(mutant))[index]
            holder[key] = copy.deepcopy(chance.choice(wrong))
            repository = loader.load(files_of(good | {path: json.dumps(mutant)}))
            json.dumps(settled_manifests(repository))
            assert all(each.place.path in good for each in repository.problems)
            assert "b" not in names(repository.objects) or path == "deployment.json", mutant
            refused += bool(repository.problems)
    assert refused > 100 * ROUNDS
