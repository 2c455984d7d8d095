"""`reconciler import` of the workloads that stay documents of their own."""

import copy
import json
import random
from pathlib import Path

import pytest

from reconciler.adoption.comparison import group_difference, template_difference
from reconciler.adoption.preflight import in_a_missing_source
from reconciler.core.errors import BadInput
from reconciler.core.objects import ObjectKey, marked
from reconciler.importing.inventory import source_of
from reconciler.importing.translate import translate
from reconciler.render.immutable import immutable_change
from reconciler.spec.reader import read_documents
from tests.importing.test_import import Outcome, given, inside, parsed, places_in
from tests.importing.test_neighbours import edge, front, rollout, to, workload
from tests.support.documents import document, pod, valid
from tests.support.leader_worker_sets import NAME, WORKER_INDEX, leader_worker_set

DATABASE = Path(__file__).parent / "database.yaml"
EXPORTED = {"uid": "1", "resourceVersion": "7", "generation": 3}


def database(**spec):
    made = [x | {"metadata": x["metadata"] | {"namespace": "shop"}} for x in written()]
    made[0]["spec"] |= spec
    return made


def written():
    return parsed(DATABASE.read_text())


def labelled(image, **labels):
    return pod(image) | {"metadata": {"labels": labels}}


def agent(name="agent", **spec):
    pods = {"selector": {"matchLabels": {"app": name}}, "template": labelled("agent:v1", app=name)}
    return document("apps/v1", "DaemonSet", name, spec=pods | spec)


def model(**spec):
    return leader_worker_set(labelled("model:v1", role="leader"), pod("worker:v1"), **spec)


def with_metadata(manifest, **fields):
    return manifest | {"metadata": manifest["metadata"] | fields}


def service_of(found):
    (only,) = valid([found.documents]).services.values()
    return only.service


def plain(manifests):
    """The objects and the notes of an import that makes no service."""
    imported = translate(source_of(each, "default") for each in manifests)
    assert imported.services == 0
    return valid(imported.files).objects, "\n".join(map(str, imported.notes))


def test_a_stateful_set_and_its_services_stay_as_they_are_written():
    found = Outcome(database())
    assert found.spec == {"workloadRef": {"kind": "StatefulSet", "name": "db"}, "adopt": True}
    assert [x for x in database() if x not in found.documents] == []
    assert found.notes == ""
    assert {key.name for key in valid([found.documents]).objects} >= {"db", "db-client"}


def test_an_exported_stateful_set_loses_what_its_server_filled_in():
    live = database(
        podManagementPolicy="OrderedReady",
        revisionHistoryLimit=10,
        updateStrategy={"type": "RollingUpdate", "rollingUpdate": {"partition": 0}},
        persistentVolumeClaimRetentionPolicy={"whenDeleted": "Retain", "whenScaled": "Retain"},
    )[0]
    live["spec"]["template"]["spec"]["dnsPolicy"] = "ClusterFirst"
    (claim,) = live["spec"]["volumeClaimTemplates"]
    claim |= {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": {"phase": "Pending"}}
    claim["metadata"]["creationTimestamp"], claim["spec"]["volumeMode"] = None, "Filesystem"
    found = Outcome([with_metadata(live, **EXPORTED)])
    assert found.all("StatefulSet") == database()[:1]
    assert not template_difference(service_of(found).template, live)
    assert not immutable_change(live, service_of(found))


def test_only_what_is_not_adopted_is_handed_over():
    (command,) = translate(source_of(each, "shop") for each in written()).handover
    assert command.split()[4:-1] == ["service/db", "service/db-client", "configmap/db-settings"]


def test_a_service_with_a_route_is_carried_over_unless_it_governs():
    found = Outcome([*database(), edge(public=to("db-client"))])
    assert (found.service["metadata"]["name"], len(found.spec["routes"])) == ("db-client", 1)
    assert found.all("Service", "v1")[-1] == database()[1]

    found = Outcome([*database(), edge(public=to("db"))])
    assert found.spec.keys() == {"workloadRef", "adopt"}
    assert "Service shop/db: gives the pods their DNS names" in found.notes


@pytest.mark.parametrize(
    "spec", [{"internalTrafficPolicy": "Local"}, {"publishNotReadyAddresses": True}]
)
def test_a_routed_service_that_would_change_its_meaning_stays_plain(spec):
    own = front("agent", selector={"app": "agent"}, **spec)
    found = Outcome([agent(), own, edge(public=to("agent"))])
    assert own in found.documents
    assert "ports" not in found.spec


def test_workloads_of_one_name_get_services_of_different_names():
    found = Outcome([workload(name="db"), agent("db"), database()[0]])
    names = [x["metadata"]["name"] for x in found.all("Service", "reconciler.dev")]
    assert sorted(names) == ["db", "db-daemonset", "db-statefulset"]


@pytest.mark.parametrize("scaled", [database()[0], model()], ids=lambda x: x["kind"])
def test_an_autoscaler_goes_on_through_the_service_rollout(scaled):
    target = {x: scaled[x] for x in ("apiVersion", "kind")} | {"name": scaled["metadata"]["name"]}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 5}
    found = Outcome([scaled, document("autoscaling/v2", "HorizontalPodAutoscaler", "x", spec=spec)])
    assert found.spec["autoscaling"] == {"class": "hpa", "min": 2, "max": 5}
    assert found.one("HorizontalPodAutoscaler")["scaleTargetRef"]["kind"] == "ServiceRollout"


RETENTION = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        (database(**RETENTION)[0], "whenScaled: a commit, a revert or a resize could then delete"),
        (database(updateStrategy={"rollingUpdate": {"partition": 1}})[0], "partition: holds pods"),
        (database(updateStrategy={"type": "OnDelete"})[0], "are replaced by hand"),
        (database(minReadySeconds=86400)[0], "must be below the policy's progressDeadline"),
        (agent(updateStrategy={"type": "OnDelete"}), "are replaced by hand"),
        (agent(updateStrategy={"rollingUpdate": {"maxSurge": "10%"}}), "maxSurge: a node's pod"),
        (model(group={"volumeClaimTemplates": [{}]}), "would start with empty claims"),
    ],
)
def test_what_cannot_be_carried_over_stays_a_plain_object(manifest, reason):
    objects, notes = plain([manifest])
    assert objects == {ObjectKey.of(manifest): manifest}
    assert reason in notes
    assert "stays a plain object" in notes


def test_a_workload_that_something_else_controls_is_left_to_it():
    owned = with_metadata(database()[0], ownerReferences=[{"kind": "Prometheus", "name": "main"}])
    add_on = marked(agent(), {"addonmanager.kubernetes.io/mode": "Reconcile"}, {})
    objects, notes = plain([owned, add_on])
    assert objects == {}
    assert "its Prometheus made it" in notes
    assert "add-on manager" in notes


def test_only_a_lookalike_keeps_an_imported_workload_from_a_new_cluster():
    service = service_of(Outcome([agent()]))
    assert not list(in_a_missing_source(service, [workload(), database()[0]]))
    assert list(in_a_missing_source(service, [agent("other")]))


def test_a_leader_worker_set_brings_the_service_of_its_leaders_and_keeps_its_pace():
    leaders = front("chat", selector={NAME: "model", "role": "leader"})
    budget = {"selector": {"matchLabels": {NAME: "model"}}}
    guard = document("policy/v1", "PodDisruptionBudget", "model", spec=budget)
    found = Outcome([model(), leaders, guard])
    assert found.service["metadata"]["name"] == "chat"
    assert found.spec["overrides"] == {"strategy": "resourceUtil", "surge": 1}
    assert model() in found.documents
    assert "PodDisruptionBudget shop/model: spec.selector" in found.notes

    surging = model(rolloutStrategy={"rollingUpdateConfiguration": {"maxSurge": 2}})
    assert Outcome([surging]).spec["overrides"] == {"surge": 2}


def test_a_set_stays_plain_if_a_rollout_would_empty_a_service_of_its_workers():
    objects, notes = plain([model(), front("all", selector={NAME: "model"})])
    assert len(objects) == 2
    assert f'add {WORKER_INDEX}: "0" to that selector' in notes


def test_an_exported_set_is_what_runs_and_its_parts_are_left_out():
    pace = {"maxSurge": 0, "maxUnavailable": 1, "partition": 0}
    live = model(
        startupPolicy="LeaderCreated",
        networkConfig={"subdomainPolicy": "Shared"},
        rolloutStrategy={"type": "RollingUpdate", "rollingUpdateConfiguration": pace},
        group={"restartPolicy": "RecreateGroupOnPodRestart"},
    )
    live = with_metadata(live, **EXPORTED) | {"status": {"replicas": 2}}
    owner = [{"kind": "LeaderWorkerSet", "name": "model", "controller": True}]
    part = workload("StatefulSet", "model")
    part["spec"]["template"]["metadata"] = {"labels": {"role": "leader"}}
    peers = front("model", selector={NAME: "model"}, clusterIP="None")
    parts = [with_metadata(x, ownerReferences=owner, **EXPORTED) for x in (part, peers)]
    found = Outcome([live, *parts, front("chat", selector={"role": "leader"})])
    assert found.documents[1:] == [model()]
    service = service_of(found)
    assert service.ports
    assert not template_difference(service.template, live)
    assert not group_difference(service.workload, live)


def flaggers():
    canary, *_, queue = given("flagger")
    canary["spec"]["targetRef"]["kind"] = "DaemonSet"
    del canary["spec"]["autoscalerRef"]
    target = agent("cart")
    target["spec"]["template"]["spec"] |= {
        "nodeSelector": {"flagger.app/scale-to-zero": "true"},
        "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
    }
    return canary, target, queue


def test_a_canary_of_a_daemon_set_adopts_flaggers_copy_and_stages_it_in_place():
    primary = agent("cart-primary")
    primary["spec"]["template"]["metadata"]["annotations"] = {"flagger-id": "1"}
    volumes = [{"name": "keys", "secret": {"secretName": "keys-primary"}}]
    primary["spec"]["template"]["spec"]["volumes"] = volumes
    primary = with_metadata(primary, ownerReferences=[{"kind": "Canary"}], **EXPORTED)
    found = Outcome([*flaggers(), primary])
    assert found.documents == Outcome(flaggers()).documents

    service = service_of(found)
    assert service.workload_key == ObjectKey.of(primary)
    assert not template_difference(service.template, primary)
    assert not immutable_change(primary, service)
    assert found.spec["restartOn"] == [{"kind": "Secret", "name": "keys"}]
    assert [each["traffic"] for each in found.stages] == [1, 10, 20, 30]
    commands = translate(source_of(each, "shop") for each in flaggers()).handover
    assert commands[1] == "kubectl delete -n shop service/cart-canary daemonset/cart"


def test_an_approval_replaces_a_metric_that_cannot_tell_a_daemon_sets_revisions_apart():
    found = Outcome(flaggers())
    queries = json.dumps(found.all("AnalysisTemplate"))
    assert "destination_service_name" in queries
    assert "destination_workload=" not in queries
    assert "depth" not in queries
    assert "metrics[2]: `pod` is the same for every revision" in found.notes
    assert all(each["approval"] for each in found.stages[1:])


def test_a_canary_whose_daemon_set_surges_stays_with_flagger():
    canary, target, _ = flaggers()
    target["spec"]["updateStrategy"] = {"rollingUpdate": {"maxSurge": 1}}
    objects, notes = plain([canary, target])
    assert objects == {}
    assert "stays with Flagger" in notes


def test_a_rollout_of_a_daemon_set_becomes_shares_of_its_nodes():
    steps = [{"setCanaryScale": {"replicas": 2}}, {"pause": {}}, {"setWeight": 5}]
    made = rollout(*steps, {"pause": {"duration": "1m"}}, maxSurge=1)
    made["spec"] = {"workloadRef": {"kind": "DaemonSet", "name": "agent"}} | {
        "strategy": made["spec"]["strategy"]
    }
    found = Outcome([made, agent()])
    assert agent() in found.documents
    assert found.one("RolloutPolicy") == {
        "stages": [{"traffic": 1, "approval": True}, {"traffic": 5, "pause": "1m"}]
    }
    assert "serves at once" in found.notes


def test_any_misshapen_field_is_named_and_none_is_a_crash():
    chance = random.Random(3)
    originals = [database(), [model(), front(selector={NAME: "model"})], [model()], flaggers()]
    for _ in range(60):
        manifests = list(copy.deepcopy(chance.choice(originals)))
        manifest = chance.choice(manifests[:2])
        *path, last = chance.choice(list(places_in(manifest))[1:])
        inside(manifest, *path)[last] = chance.choice([None, 0, -1, "", "x", True, [], [1], {}])
        try:
            listed = json.dumps({"kind": "List", "items": manifests}).encode()
            translate(source_of(x.value, "default", x) for x in read_documents(listed, "f"))
        except BadInput as error:
            assert str(error).startswith("f:1:")
