"""A StatefulSet, a DaemonSet or a LeaderWorkerSet that a service reads, among other documents."""

import copy
import random

import pytest

from reconciler.core.objects import ObjectKey
from reconciler.plan.plan import plan
from reconciler.plan.starting_point import KnownHistory
from reconciler.repository.loader import Loader
from reconciler.repository.pruning import PruneInputs, Undeclared, Verb, fate_alone
from reconciler.repository.unread import Tracer, TreeState
from tests.repository.incremental.test_changes import STILL, meaning
from tests.support.documents import (
    SHOP,
    deployment,
    document,
    load,
    problem,
    rendered,
    service,
    text,
    valid,
)
from tests.support.files import files_of
from tests.support.leader_worker_sets import NAME
from tests.support.workloads import KINDS, autoscaler, reader, workload

SIZED = ["StatefulSet", "LeaderWorkerSet"]
HPA = {"autoscaling": {"class": "hpa"}}
NO_HISTORY = KnownHistory(lambda _: None, lambda _: None, 0)


@pytest.mark.parametrize("kind", SIZED)
def test_an_autoscaler_sizes_the_service_or_is_refused(kind):
    files = [workload(kind), autoscaler(kind)]
    (made,) = rendered([*files, reader(kind, **HPA)], "HorizontalPodAutoscaler")
    assert made["spec"]["scaleTargetRef"]["kind"] == "ServiceRollout"
    assert "give shop `autoscaling: {class: hpa}`" in problem([*files, reader(kind)])
    assert rendered(files, "HorizontalPodAutoscaler") == [autoscaler(kind)]


def test_the_kind_may_be_written_in_any_letter_case():
    kind = "StatefulSet"
    found = valid([workload(kind), autoscaler(kind), reader(kind.lower(), **HPA), deployment()])
    scaler, plain = found.objects.values()
    assert (scaler["spec"]["scaleTargetRef"]["kind"], plain) == ("ServiceRollout", deployment())


def test_a_refused_autoscaler_is_not_applied_to_a_stateful_set():
    kind = "StatefulSet"
    assert load([workload(kind), autoscaler(kind), reader(kind)]).objects == {}


def test_another_projects_kind_of_that_name_keeps_its_autoscaler():
    theirs = autoscaler("StatefulSet", apiVersion="apps.kruise.io/v1beta1")
    found = valid([workload("StatefulSet"), theirs, reader("StatefulSet")])
    assert list(found.objects.values()) == [theirs]


@pytest.mark.parametrize("kind", KINDS)
def test_other_references_get_a_notice_only_where_the_name_will_change(kind):
    target = {"targetRef": {"kind": kind, "name": "work"}}
    others = [
        document("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "work", spec=target),
        document("v1", "Service", "front", spec={"selector": {NAME: "work"}}),
        document("x.test/v1", "Watch", "x", spec={"ref": {"kind": "Deployment", "name": "work"}}),
    ]
    found = valid([workload(kind), reader(kind), others])
    assert len(found.objects) == 3
    assert len(found.notices) == (3 if kind == "LeaderWorkerSet" else 0)


def broken_readers(kind):
    reference = {"kind": kind, "name": "work"}
    specs = [
        {"workloadRef": reference, "replicas": "many"},
        {"workloadRef": reference, "policy": "none"},
        {"workloadRef": reference | {"kind": kind[:-1]}},
        {"workloadRef": reference | {"name": "wrok"}},
        {"workloadRef": {"name": "work"}},
        {"workloadRef": {"kind": kind}},
        {"workloadRef": "work"},
        {"workloadRef": [reference]},
        {"workloadref": reference},
        {},
    ]
    return [
        *(service() | {"spec": spec} for spec in specs),
        reader(kind) | {"apiVersion": "v1"},
        reader(kind) | {"kind": "Servce"},
        text(reader(kind)) + "a: [\n",
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_broken_service_lets_its_workload_be_neither_applied_nor_pruned(kind, subtests):
    key, loader = ObjectKey.of(workload(kind)), Loader("", "default", None)
    sound = {"work.yaml": text(workload(kind)), "shop.yaml": text(reader(kind))} | STILL
    for broken in broken_readers(kind):
        with subtests.test(text(broken)):
            files = files_of(sound | {"shop.yaml": text(broken)})
            found = loader.load(files)
            assert found.problems
            assert key not in found.objects
            states = TreeState(files, "b"), TreeState(files_of(sound), "a")
            grounds = PruneInputs(found, Tracer(loader, None).unread(found, *states))
            leavers = Undeclared(key), Undeclared(SHOP, sources=frozenset(["shop.yaml"]))
            assert [fate_alone(each, grounds).verb for each in leavers] == [Verb.HOLD] * 2


def test_a_service_with_misplaced_pods_of_its_own_holds_no_stateful_set():
    slip = service() | {"spec": {"templte": service()["spec"]["template"]}}
    assert len(load([workload("StatefulSet"), slip]).objects) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_following_edits_equals_loading_afresh(kind):
    other = KINDS[KINDS.index(kind) - 1]
    choices = {
        "work.yaml": [*(workload(kind, x) for x in ("a:1", "a:2", None)), workload(other), None],
        "shop.yaml": [*[reader(kind), reader(kind, **HPA), None] * 4, *broken_readers(kind)],
        "scaler.yaml": [autoscaler(kind), None],
        "front.yaml": [document("v1", "Service", "x", spec={"selector": {NAME: "work"}}), None],
        "plain.yaml": [workload(kind) | {"metadata": {"name": "plain", "namespace": "shop"}}, None],
    }
    chance, following = random.Random(0), Loader("", "default", None)
    chosen = {path: each[0] for path, each in choices.items()}
    for path in chance.choices([*choices, "shop.yaml"], k=120):
        chosen[path] = chance.choice(choices[path])
        files = files_of(STILL | {name: text(each) for name, each in chosen.items() if each})
        afresh = Loader("", "default", None).load(files)
        assert meaning(following.advance(files, "")) == meaning(afresh)


@pytest.mark.parametrize(
    ("kind", "path", "value", "message"),
    [
        *((kind, "spec", None, "spec: ") for kind in KINDS),
        *((kind, "spec", [], "`spec` must be a mapping") for kind in KINDS),
        ("DaemonSet", "spec.selector", None, "has no `selector`"),
        ("DaemonSet", "spec.selector", "app=work", "`selector` must be a mapping"),
        ("DaemonSet", "spec.updateStrategy", "OnDelete", "`updateStrategy` must be a mapping"),
        ("StatefulSet", "spec.serviceName", ["peers"], "`serviceName` must be text"),
        ("StatefulSet", "spec.ordinals", {"start": "x"}, "`start` must be a whole number"),
        ("StatefulSet", "spec.volumeClaimTemplates", {"a": 1}, "must be a list"),
        ("StatefulSet", "spec.volumeClaimTemplate", [], "did you mean `volumeClaimTemplates`"),
        ("StatefulSet", "spec.updateStrategy", {"rollingUpdate": {"partition": 2}}, "holds pods"),
        ("LeaderWorkerSet", "spec.leaderWorkerTemplate", [], "must be a mapping"),
        ("LeaderWorkerSet", "spec.rolloutStrategy", "RollingUpdate", "must be a mapping"),
    ],
)
def test_a_faulty_workload_is_named_with_its_place_and_can_be_mended(kind, path, value, message):
    faulty = holder = copy.deepcopy(workload(kind))
    *parents, last = path.split(".")
    for step in parents:
        holder = holder[step]
    holder[last] = value
    found = problem({"work.yaml": faulty, "shop.yaml": reader(kind)})
    assert found.startswith("work.yaml:")
    assert message in found
    mended = valid([workload(kind), reader(kind)])
    assert plan(load([faulty]), mended, NO_HISTORY, with_patches=True)
