"""Loading only what a change reaches gives what loading everything gives."""

import os
import random
from collections import Counter

import pytest

from reconciler.plan.plan import plan
from reconciler.plan.starting_point import KnownHistory
from reconciler.repository import comparer
from reconciler.repository.comparer import Comparer
from reconciler.repository.loader import Loader
from reconciler.repository.reading.parse_cache import ParseCache
from tests.support import analyses, experiments, knative, krane, pools
from tests.support.charts import helm_folder
from tests.support.documents import (
    OURS,
    SHOP,
    config_map,
    configured_pod,
    deployment,
    document,
    load,
    pod,
    policy,
    routed,
    secret,
    service,
    text,
)
from tests.support.files import Link, files_of
from tests.support.neighbours import SCRAPED, argo_rollout, monitor, scaler, trigger
from tests.support.programs import KUSTOMIZE, programs

pytestmark = pytest.mark.slow

ROUTE = {"gateway": {"name": "web"}, "hosts": ["shop.test"]}
CHECKED = [{"traffic": 50, "analysis": [{"templateName": "checks"}]}]
COUNTED = [analyses.metric(count=1)]


def named(name, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"name": name}}


def control(kind, name, **spec):
    return document(OURS, kind, name, spec=spec)


# What each file may hold, besides nothing. Many of these need, or clash with, another.
CHOICES = {
    "a/shop.yaml": [
        routed(ROUTE),
        routed(ROUTE, template=configured_pod()),
        service(policy="careful"),
        service(workloadRef={"name": "work"}),
        service(after=[{"service": "cart"}]),
        knative.ksvc(),
        service(workloadRef={"name": "work"}, autoscaling={"class": "hpa"}),
        routed(otherServices=["plain"]),
        routed(ROUTE) | {"metadata": {"name": "shop", "namespace": "shop", "labels": SCRAPED}},
    ],
    "a/cart.yaml": [
        service("cart", template=pod("app:v2"), policy="careful"),
        service("cart", template=configured_pod()),
        service("cart", workloadRef={"name": "work"}),
        service("cart", after=[{"service": "shop"}]),
        [service("cart"), config_map(a="3")],
        service("shop"),
    ],
    "b/till.yaml": [named("till", routed(ROUTE)), named("till", routed(previewService="plain"))],
    "b/work.yaml": [deployment("work"), deployment("work", replicas=3), deployment("other")],
    "b/plain.yaml": [krane.front("plain"), krane.front("till"), {"note": "no kind"}, "a: [\n"],
    "config.yaml": [config_map(a="1"), config_map(a="2"), [config_map(a="1"), secret(data={})]],
    "policy.yaml": [policy(), policy(stages=CHECKED), policy("progressive", drain="9s")],
    "checks.yaml": [
        analyses.template(metrics=COUNTED),
        analyses.template(
            metrics=[analyses.metric("own", count=1)], templates=[{"templateName": "inner"}]
        ),
    ],
    "inner.yaml": [
        analyses.template("inner", metrics=COUNTED),
        analyses.template("inner", metrics=[analyses.metric(provider={"wavefront": {}})]),
    ],
    "trial.yaml": [
        experiments.experiment(),
        experiments.experiment(duration="1m"),
        document("apps/v1", "ReplicaSet", "foo-bar"),
    ],
    "replicas.yaml": [document("apps/v1", "ReplicaSet", name) for name in ("foo-bar", "x")],
    "k/policy.yaml": [krane.canary_policy("bird")],
    "k/base.yaml": [[krane.base(each, "bird"), krane.front("bird")] for each in ("v1", "v3")],
    "k/canary.yaml": [krane.canary(each, "bird") for each in ("v2", "v4")],
    "k/routes.yaml": [krane.http_route("bird")],
    "defaults.yaml": [knative.defaults()],
    "orders/default/shop/shop.yaml": [control("Order", "shop", action="pause", at="1")],
    "approvals/default/shop/cart.yaml": [
        control("Approval", "cart", revision="a" * 10, stage=stage, commit="a" * 40)
        for stage in (0, 1)
    ],
    "beside.yaml": [monitor(), monitor(matchLabels={"a": "b"}), scaler("work"), trigger("shop")],
    "argo.yaml": [argo_rollout("checks"), argo_rollout("inner")],
    "README.md": ["one", "two"],
    ".hidden/x.yaml": ["a: ["],
    "b/.reconciler-skip": [""],
    "link.md": [Link("README.md")],
}
TEXTS = {path: list(map(text, choices)) for path, choices in CHOICES.items()}
STILL = {
    f"still/{name}.yaml": text(service(name, policy="own")) for name in ("one", "two", "three")
}
STILL["still/policy.yaml"] = text(policy("own"))


def states(seed, count, fresh):
    """A walk that soon undoes what breaks the repository, as people do."""
    chance, sound = random.Random(seed), STILL
    for _ in range(count):
        texts = dict(sound)
        for path in chance.sample(sorted(TEXTS), chance.choice([1, 1, 2, 4])):
            texts.pop(path, None)
            if chance.random() < (0.1 if "skip" in path or "link" in path else 0.8):
                texts[path] = chance.choice(TEXTS[path])
        files = files_of(texts)
        repository = fresh.load(files)
        yield files, repository
        sound = sound if repository.problems else texts


def meaning(repository):
    services = {
        key: (x.service.stored, x.sources, x.makes, x.approval, x.order, x.config_content)
        for key, x in repository.services.items()
    }
    return (
        services,
        repository.objects,
        {key: each.content for key, each in repository.config.items()},
        repository.experiments,
        repository.broken,
        repository.broken_experiments,
        repository.broken_files,
        repository.built,
        repository.problems,
        sorted(repository.notices),
    )


@pytest.mark.parametrize("seed", range(2))
def test_following_any_edits_equals_loading_afresh(seed):
    following, last, sound = Loader("", "default", None), None, 0
    partly = 0
    for files, expected in states(seed, 300, Loader("", "default", None)):
        found = following.advance(files, "")
        assert meaning(found) == meaning(expected)
        if last:
            changed = found.changed_since(last)
            for before, after in zip(meaning(last)[:2], meaning(found)[:2], strict=True):
                assert changed >= {k for k in {*before, *after} if before.get(k) != after.get(k)}
            assert not {"one", "two", "three"} & {key.name for key in changed}
        partly += following.files_assembled < len(following.contents(files))
        last, sound = found, sound + (not found.problems)
    assert partly > sound / 2 > 50


def test_following_edits_of_a_pool_equals_loading_afresh():
    ports, ref = [{"port": 8080}], {"ref": {"kind": "HTTPRoute", "name": "chat"}}
    pooled = [routed(each, ports=ports, inferencePool="llama") for each in (ROUTE, ref)]
    choices = {
        "shop.yaml": [routed(ROUTE), *pooled, service(inferencePool="llama", policy="none")],
        "pool.yaml": [pools.pool(), pools.pool(), None],
        "picker-service.yaml": [pools.picker()[0]],
        "picker.yaml": [pools.picker(image=each)[1] for each in ("epp:1", "epp:2")],
        "route.yaml": [pools.pool_route(), None],
        "rule.yaml": [pools.picker_rule(), None],
    }
    chance, following = random.Random(0), Loader("", "default", None)
    chosen = {path: each[0] for path, each in choices.items()}
    for path in chance.choices(sorted(choices), k=200):
        chosen[path] = chance.choice(choices[path])
        files = files_of(STILL | {name: text(each) for name, each in chosen.items() if each})
        assert meaning(following.advance(files, "")) == meaning(
            Loader("", "default", None).load(files)
        )


def release(name="shop", **spec):
    return document(OURS, "HelmChart", name, spec={"path": "/chart"} | spec)


FRONT = krane.front("work")
FRONT |= {"spec": FRONT["spec"] | {"selector": {"app": "work"}}}
WORK = deployment("work", template=pod() | {"metadata": {"labels": {"app": "work"}}})
VALUED = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {a: '{{ .Values.a }}'}\n"
CHART = {"chart/Chart.yaml": "apiVersion: v2\nname: chart\nversion: 1.0.0\n"}
RENDERED = {
    "release.yaml": [
        release(),
        release(values={"a": "own"}),
        release(valuesFiles=["/values.yaml"]),
        release(path="/moved"),
    ],
    "b/release.yaml": [release(), release("second", values={"a": "other"})],
    "values.yaml": ["a: one", "a: two"],
    "chart/templates/config.yaml": [
        VALUED % "settings",
        VALUED % "{{ .Release.Name }}",
        "{{ no }}",
    ],
    "chart/templates/work.yaml": [[WORK, FRONT], [WORK, scaler("work")], service("cart")],
    "fault.yaml": [
        "a: [\n",
        text(config_map()) + "[",
        text(service("lost", workloadRef={"name": "work"})) + "[",
        service("lost", workloadRef={"name": "work"}, replicas="many"),
        service("lost", policy="carful"),
        service("lost", after=[{"service": "car"}]),
    ],
}
EVERY = TEXTS | {path: list(map(text, choices)) for path, choices in RENDERED.items()}
GENERATORS = [[], [], [{"name": "settings", "namespace": "shop", "literals": ["a=b"]}]]


def with_kustomization(texts, generators):
    """It lists each file that Kustomize can read, or else most builds would only fail."""
    listed = [
        path
        for path, content in sorted(texts.items())
        if "apiVersion" in content and not (path.startswith("chart/") or content.endswith("["))
    ]
    return texts | {
        "kustomization.yaml": text({"resources": listed, "configMapGenerator": generators})
    }


def rough_states(seed, count, built):
    """A walk with charts, on which a fault often stays for some commits."""
    chance, fresh, generators = random.Random(seed), Loader("", "default", None), []
    texts = sound = STILL | CHART | {"release.yaml": text(release())}
    for step in range(count):
        texts = dict(texts)
        for _ in range(chance.choice([1, 1, 2])):
            path = chance.choice(sorted(chance.choice([EVERY, EVERY, RENDERED])))
            texts.pop(path, None)
            if chance.random() < (0.1 if "skip" in path or "link" in path else 0.75):
                texts[path] = chance.choice(EVERY[path])
        if chance.random() < 0.2:  # moves the lines of a file, and nothing else
            path = chance.choice(sorted(each for each in texts if each.endswith(".yaml")))
            texts[path] = f"#\n{texts[path]}"
        generators = chance.choice(GENERATORS) if chance.random() < 0.2 else generators
        is_built = built and step % 30 < 27
        files = files_of(with_kustomization(texts, generators) if is_built else texts)
        # It never advances, so it assembles everything each time.
        yield files, (repository := fresh.load(files))
        if not repository.problems:
            sound = texts
        elif chance.random() < 0.3:
            texts, generators = sound, []


@pytest.fixture
def renderers(monkeypatch):
    monkeypatch.setenv("PATH", f"{helm_folder()}{os.pathsep}{programs(KUSTOMIZE)}")


@pytest.mark.parametrize(("seed", "count", "built"), [(0, 60, False), (1, 30, True)])
@pytest.mark.program
@pytest.mark.usefixtures("renderers")
def test_following_edits_to_charts_builds_and_broken_files_equals_loading_afresh(
    seed, count, built
):
    following, partly = Loader("", "default", None), Counter()
    for files, expected in rough_states(seed, count, built):
        found = following.advance(files, "")
        assert meaning(found) == meaning(expected)
        read = following.contents(files)
        if following.files_assembled < len(read) and found.built == built:
            partly["broken" if found.problems else "sound"] += 1
            partly["with a chart"] += any(path.startswith("/charts/") for path in read)
    assert min(partly[each] for each in ("broken", "sound", "with a chart")) >= count // 15, partly


BUILD = {"kustomization.yaml": "resources: [a.yaml]\n"}
READER = service(workloadRef={"name": "work"})
# Each edit alters the meaning of a file that it leaves alone. A random walk seldom meets these.
FAR_REACHING = {
    "the workload of a broken service appears": (
        {"a.yaml": service(workloadRef={"name": "work"}, replicas="?"), "b.yaml": deployment("b")},
        {"work.yaml": deployment("work")},
    ),
    "a file with a service's name for its ConfigMap breaks": (
        {"a.yaml": service(template=configured_pod())},
        {"b.yaml": text(config_map()) + "["},
    ),
    "a generator renames what a service lacks": (
        BUILD | {"a.yaml": service(template=configured_pod())},
        {"kustomization.yaml": {"resources": ["a.yaml"], "configMapGenerator": GENERATORS[-1]}},
    ),
    "the source of a notice moves down": (
        BUILD | {"a.yaml": experiments.experiment()},
        {"a.yaml": "#\n" + text(experiments.experiment())},
    ),
    "a HelmChart moves to another file": (
        CHART | {"chart/templates/a.yaml": WORK, "a.yaml": READER, "b.yaml": release("r")},
        {"b.yaml": "", "c.yaml": release("r")},
    ),
    "a chart's autoscaler gets a service": (
        CHART | {"chart/templates/a.yaml": [WORK, scaler("work")], "b.yaml": release()},
        {"a.yaml": service(workloadRef={"name": "work"}, autoscaling={"class": "hpa"})},
    ),
}


@pytest.mark.parametrize("case", FAR_REACHING)
@pytest.mark.program
@pytest.mark.usefixtures("renderers")
def test_an_edit_reaches_what_it_does_not_name(case):
    before, edit = ({k: text(v) for k, v in each.items()} for each in FAR_REACHING[case])
    following, files = Loader("", "default", None), files_of(before | edit)
    old = meaning(following.advance(files_of(before), ""))
    assert meaning(following.advance(files, "")) == meaning(load(before | edit)) != old


def test_a_plan_of_any_edits_is_the_same_without_the_files_that_they_do_not_reach(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(comparer, "MIN_FILES", 0)
    record, narrowed = KnownHistory(lambda _: None, lambda _: None, 0), 0
    first = files_of({"0.yaml": ""})  # names the survey
    comparing = Comparer("", "default", None, ParseCache(tmp_path))
    walk = states(7, 100, Loader("", "default", None))
    base, before = next(walk)
    for head, after in walk:
        parts = comparing.compare(first | base, "", first | head)
        assert plan(*parts, record, with_patches=False) == plan(
            before, after, record, with_patches=False
        )
        narrowed += len(parts[1].services) < len(after.services)
        base, before = (base, before) if after.problems else (head, after)
    assert narrowed > 20


def test_a_change_reads_and_replaces_only_what_it_reaches():
    approval = {"approvals/default/shop/cart.yaml": TEXTS["approvals/default/shop/cart.yaml"][0]}
    texts = STILL | approval | {"policy.yaml": text(policy()), "config.yaml": text(config_map())}
    texts |= {"cart.yaml": text(service("cart", policy="careful"))}
    texts |= {"shop.yaml": text(service(template=configured_pod()))}
    following = Loader("", "default", None)
    before = following.advance(files_of(texts), "")
    after = following.advance(files_of(texts | {"config.yaml": text(config_map(a="1"))}), "")
    assert following.files_assembled == 2  # config.yaml and shop.yaml
    assert after.changed_since(before) == {SHOP, *after.config}
    assert [key for key, each in after.services.items() if each is not before.services[key]] == [
        SHOP
    ]


def test_true_in_place_of_one_is_a_change():
    def files(value):
        web = {"url": "http://checks.test", "method": "POST", "jsonBody": {"strict": value}}
        checks = analyses.template(metrics=[analyses.metric(count=1, provider={"web": web})])
        documents = {"a.yaml": service(policy="careful"), "b.yaml": policy(stages=CHECKED)}
        return files_of({path: text(x) for path, x in (documents | {"c.yaml": checks}).items()})

    following = Loader("", "default", None)
    before, after = (following.advance(files(value), "") for value in (1, True))
    fresh = Loader("", "default", None).load(files(True))
    assert after.services[SHOP].service.fingerprint == fresh.services[SHOP].service.fingerprint
    assert after.changed_since(before) == {SHOP}
