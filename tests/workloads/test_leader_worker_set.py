"""What a LeaderWorkerSet in a repository resolves to, and what is made of it."""

import pytest

from reconciler.adoption import comparison
from reconciler.adoption.workload import own_selector, selects
from reconciler.core import labels
from reconciler.core.names import baseline_revision
from reconciler.core.objects import dig
from reconciler.kube.diff import diff, stamp
from reconciler.render import copies
from reconciler.render.layout import Layout
from reconciler.render.manifests import all_objects
from reconciler.render.revision import revision_in
from reconciler.render.workloads import freeze, workloads
from reconciler.sandbox.api import ApiError
from reconciler.workloads import WORKLOADS
from tests.support import official_crds
from tests.support.documents import (
    config_map,
    document,
    pod,
    policy,
    problem,
    rendered,
    resolved,
    routed,
    service,
)
from tests.support.leader_worker_sets import (
    API_VERSION,
    KIND,
    NAME,
    WORKER_INDEX,
    leader_worker_set,
)

REFERENCE = {"kind": KIND, "name": "model"}
TOPOLOGY = {"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"}
GROUP = ("spec", "leaderWorkerTemplate")


def files(model=None, **spec):
    return [routed(workloadRef=REFERENCE, **spec), model or lws()]


def lws(leader="leader:v1", worker="worker:v1", **fields):
    return leader_worker_set(leader and pod(leader), pod(worker), **fields)


def annotated(model, annotations):
    return model | {"metadata": model["metadata"] | {"annotations": annotations}}


def labels_of(made, template):
    return dig(made, *GROUP, template, "metadata", "labels")


def test_a_revision_is_a_set_whose_pods_no_service_selects_from_birth():
    found = files(annotated(lws(replicas=3, group={"size": 4}), TOPOLOGY | {"note": "x"}))
    (made,), services = rendered(found, KIND), rendered(found, "Service")

    assert (made["spec"]["replicas"], dig(made, *GROUP, "size")) == (3, 4)
    assert made["metadata"]["annotations"] == TOPOLOGY
    assert made["metadata"]["name"] not in [each["metadata"]["name"] for each in services]
    assert len(services) == 2
    for selector in (each["spec"]["selector"].items() for each in services):
        assert not selector <= labels_of(made, "workerTemplate").items()
        assert not selector <= labels_of(made, "leaderTemplate").items()
        assert selector <= (labels_of(made, "leaderTemplate") | {labels.SERVING: "true"}).items()


def test_only_the_leader_gets_the_proxy_even_where_there_is_one_template():
    (made,) = rendered(files(lws(leader=None), proxy=True), KIND)
    leader, worker = (dig(made, *GROUP, x, "spec") for x in ("leaderTemplate", "workerTemplate"))
    assert leader["containers"][0]["image"] == worker["containers"][0]["image"] == "worker:v1"
    assert ("initContainers" in leader, "initContainers" in worker) == (True, False)


def test_the_longest_name_leaves_room_for_the_labels_of_its_pods():
    name = WORKLOADS[KIND].name("a" * 63, "0" * 10)
    assert len(f"{name}-10000-0123456789") <= 63
    assert name != WORKLOADS[KIND].name("a" * 62, "0" * 10)


@pytest.mark.parametrize(
    ("changed", "is_new"),
    [
        (lws(leader="leader:v2"), True),
        (lws(worker="worker:v2"), True),
        (lws(group={"size": 3}), True),
        (lws(startupPolicy="LeaderReady"), True),
        (annotated(lws(), TOPOLOGY), True),
        (lws(replicas=9), False),
        (lws(startupPolicy="LeaderCreated", networkConfig={"subdomainPolicy": "Shared"}), False),
        (lws(rolloutStrategy={"rollingUpdateConfiguration": {"maxSurge": 2}}), False),
    ],
)
def test_a_revision_is_what_its_groups_are_made_of(changed, is_new):
    assert (resolved(files(changed)).revision != resolved(files()).revision) == is_new


def test_the_workers_configuration_rolls_with_them():
    model = leader_worker_set(pod(), pod(envFrom=[{"configMapRef": {"name": "settings"}}]))
    one, other = ([*files(model), config_map(mode=mode)] for mode in "ab")
    (made,) = rendered(one, KIND)
    (copy,) = (each for each in rendered(one, "ConfigMap") if each.get("immutable"))
    (source,) = dig(made, *GROUP, "workerTemplate", "spec", "containers")[0]["envFrom"]
    assert source["configMapRef"]["name"] == copy["metadata"]["name"] != "settings"
    assert resolved(one).revision != resolved(other).revision


def test_a_set_that_allows_no_surge_stops_old_groups_first():
    model = lws(rolloutStrategy={"rollingUpdateConfiguration": {"maxSurge": 0}})
    assert resolved(files(model)).policy.strategy == "resourceUtil"


def test_each_revision_keeps_its_own_kind_and_a_baseline_has_workers_of_its_own():
    old, new = resolved(files()), resolved([routed()])
    name = baseline_revision(old.revision, new.revision)
    revisions = {old.revision: freeze(old), new.revision: freeze(new)}
    revisions[name] = copies.baseline(name, freeze(old), freeze(new), "NEW")
    layout = Layout(revisions, dict.fromkeys(revisions, 1), {old.revision: 100}, "", old.revision)
    stable, canary, baseline = workloads(new, layout)

    assert [each["kind"] for each in (stable, canary, baseline)] == [KIND, "Deployment", KIND]
    assert labels_of(baseline, "workerTemplate")[labels.REVISION] == name
    assert revision_in(stable, old.ports) == freeze(old)


def test_services_ask_for_the_label_beside_pods_that_were_born_without_it():
    old, new = resolved([routed()]), resolved(files())
    revisions = {old.revision: freeze(old), new.revision: freeze(new)}
    weights = dict.fromkeys(revisions, 50)
    layout = Layout(revisions, weights, weights, "", old.revision, adopted=old.revision)
    (entrance,) = (x for x in all_objects(new, layout) if x["metadata"]["name"] == "shop")
    assert entrance["spec"]["selector"] == {labels.SERVICE: "shop", labels.SERVING: "true"}


def test_what_the_webhook_leaves_out_of_a_template_is_no_drift():
    (desired,), (live,) = rendered(files(), KIND), rendered(files(), KIND)
    for template in ("leaderTemplate", "workerTemplate"):
        dig(desired, *GROUP, template, "spec", "containers")[0]["tty"] = False
    desired = stamp(desired)
    assert not diff(desired, live | {"metadata": desired["metadata"]})


EXPERIMENT = {"duration": "1m", "templates": [{"name": "new", "specRef": "canary"}]}
CLAIM = {"metadata": {"name": "cache"}}
WARM_UP = {"requests": [{"path": "/"}]}


@pytest.mark.parametrize(
    ("found", "saying"),
    [
        (files(lws(group={"size": 0})), "leaderWorkerTemplate.size: must be a number from 1"),
        (files(lws(group={"size": "two"})), "leaderWorkerTemplate.size: must be a number from 1"),
        (files(lws(groupIdentity="Hash")), "groupIdentity: must be Ordinal"),
        (files(lws(group={"volumeClaimTemplates": [CLAIM]})), "volumeClaimTemplates: cannot be"),
        (files(lws(group={"workerTemplate": None})), "workerTemplate"),
        (files(lws(leaderWorkerTemplate="x")), "leaderWorkerTemplate"),
        (files(leader_worker_set(pod(), pod(imag="x"))), "workerTemplate.spec.containers[0].imag"),
        (
            files(lws(rolloutStrategy={"rollingUpdateConfiguration": {"partition": 1}})),
            "partition: would be ignored",
        ),
        (files(autoscaling={"min": 0, "max": 2}), "autoscaling: the activator cannot"),
        (files(lws(podTerminationPolicy="Parallel"), proxy=True), "proxy: drains a leader"),
        (files(lws(startupPolicy="LeaderReady"), warmUp=WARM_UP), "warmUp: would wait"),
        (
            [*files(policy="careful"), policy(stages=[{"traffic": 50, "experiment": EXPERIMENT}])],
            "experiment: for shop/shop, it would run leaders without",
        ),
        (
            [routed(workloadRef={"kind": KIND, "name": "shop"}, adopt=True), lws(name="shop")],
            "adopt: LeaderWorkerSet shop/shop has a headless Service",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_its_place(found, saying):
    assert saying in problem(found)


def test_an_autoscaler_of_the_set_sizes_the_service_or_is_refused():
    spec = {"scaleTargetRef": {"apiVersion": API_VERSION, **REFERENCE}, "maxReplicas": 9}
    scaler = document("autoscaling/v2", "HorizontalPodAutoscaler", "model", spec=spec)
    assert "give shop `autoscaling: {class: hpa}`" in problem([*files(), scaler])
    (led,) = rendered([*files(autoscaling={"class": "hpa"}), scaler], "HorizontalPodAutoscaler")
    assert led["spec"]["scaleTargetRef"]["kind"] == "ServiceRollout"


def test_a_running_set_is_compared_with_gits_whatever_its_server_filled_in():
    wanted = resolved([service(workloadRef=REFERENCE), lws()])
    filled = {"startupPolicy": "LeaderCreated", "networkConfig": {"subdomainPolicy": "Shared"}}
    same = lws(**filled, group={"restartPolicy": "RecreateGroupOnPodRestart"})
    found = [
        comparison.group_difference(wanted.workload, each)
        for each in (same, lws(worker="worker:v2"), lws(group={"size": 3}))
    ]
    assert found == ["", "its workers' spec.containers[0].image", "the settings of its groups"]
    assert comparison.group_difference(None, same) == "its kind"
    assert own_selector(same) == {NAME: "model"}
    assert selects({"spec": {"selector": {NAME: "model", WORKER_INDEX: "0"}}}, same)


def test_an_adopted_set_loses_its_own_surge_before_it_is_resized():
    model = lws(rolloutStrategy={"rollingUpdateConfiguration": {"maxSurge": 2}})
    ready = WORKLOADS[KIND].ready_to_resize(model)["spec"]
    assert ready["rolloutStrategy"]["rollingUpdateConfiguration"]["maxSurge"] == 0
    assert ready["leaderWorkerTemplate"] == model["spec"]["leaderWorkerTemplate"]


@official_crds.needs(KIND)
def test_the_official_crd_accepts_our_sets_and_its_defaults_change_no_revision(sandbox):
    group = {"size": 4, "restartPolicy": "None", "subGroupPolicy": {"subGroupSize": 2}}
    network = {"subdomainPolicy": "UniquePerReplica"}
    full = annotated(lws(startupPolicy="LeaderReady", networkConfig=network, group=group), TOPOLOGY)
    with official_crds.official_crds(sandbox.api, {KIND: "v1"}) as store:
        for found in (files(lws(leader=None)), files(full, proxy=True)):
            (made,), wanted = rendered(found, KIND), resolved(found)
            assert revision_in(store(made), wanted.ports) == freeze(wanted)
        with pytest.raises(ApiError, match="startupPolicy"):
            store(rendered(files(lws(startupPolicy="Never")), KIND)[0])
