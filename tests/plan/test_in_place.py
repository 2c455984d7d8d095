from tests.plan.test_autoscaled import only, planner
from tests.repository.resolving.test_in_place import LABELLED, reading, stage, workload
from tests.support.documents import pod, service, text
from tests.support.in_place import CLAIM

V2 = {"template": pod("app:v2") | LABELLED}


def claiming(**spec):
    return {"volumeClaimTemplates": [CLAIM | {"spec": CLAIM["spec"] | spec}]}


def test_a_stateful_set_is_planned_by_partition_with_no_spare_pod(tmp_path):
    plan = planner(tmp_path, text(reading()))
    found = plan(
        text(reading(written=V2, **stage(traffic=10, approval=True))), "-o", "json", "--patches"
    )
    stages, peak = only(found, "stages", "peakPods")
    assert [(x["traffic"], x["newReplicas"], x["oldReplicas"]) for x in stages] == [
        (25, 1, 3),
        (100, 4, 0),
    ]
    assert peak == 4
    assert (
        '"path": "/spec/updateStrategy/rollingUpdate/partition", "value": 3'
        in plan(text(reading(written=V2, **stage(traffic=10))), "--patches").out
    )


def test_a_daemon_set_is_planned_for_an_assumed_number_of_nodes(tmp_path):
    plan = planner(tmp_path, text(reading("DaemonSet")))
    stages = {"overrides": {"stages": [{"nodes": {"canary": "true"}}, {"replicas": "50%"}]}}
    after = text(reading("DaemonSet", V2, **stages))
    assert "Assumes 10 nodes" in plan(after).out
    assert "nodes with canary=true" in plan(after).out
    (found,) = only(plan(after, "-o", "json", "--replicas", "40"), "stages")
    assert [each["newReplicas"] for each in found] == [1, 20, 40]


def test_a_change_that_kubernetes_would_refuse_is_a_problem(tmp_path):
    plan = planner(tmp_path, text(reading()))
    bigger = claiming(resources={"requests": {"storage": "2Gi"}})
    for written in (bigger, {"serviceName": "other"}, {"podManagementPolicy": "Parallel"}):
        found = plan(text(reading(written=written)), code=2)
        assert f"{next(iter(written))} cannot be changed in the running StatefulSet" in found.err
    assert (
        "cannot roll from StatefulSet shop/db to a Deployment" in plan(text(service()), code=2).err
    )


def test_another_spelling_of_the_same_is_none(tmp_path):
    plan = planner(tmp_path, text(reading()))
    same = claiming(resources={"requests": {"storage": "1024Mi"}}, volumeMode="Filesystem")
    found = plan(
        text(reading(written=same | {"podManagementPolicy": "OrderedReady"})), "-o", "json"
    )
    assert (found.json["problems"], only(found, "change")) == ([], ("update",))


def test_a_plain_one_is_taken_over_and_not_deleted(tmp_path):
    found = planner(tmp_path, text(workload()))(text(reading()), "-o", "json")
    assert found.json["objects"] == []
    assert only(found, "what")[0][0].startswith("takes over the plain StatefulSet db")


def test_without_its_service_it_is_left_running(tmp_path):
    found = planner(tmp_path, text(reading()))(text(workload()), "-o", "json")
    assert only(found, "what", "warnings") == (["leaves its objects running"], [])


def test_a_new_selector_must_wait_for_pods_that_have_its_labels(tmp_path):
    both = {"template": pod() | {"metadata": {"labels": {"app": "db", "part": "store"}}}}
    after = text(reading(written=both | {"selector": {"matchLabels": {"part": "store"}}}))
    (early := tmp_path / "early").mkdir()
    (late := tmp_path / "late").mkdir()
    advice = planner(early, text(reading()))(after, code=2).err
    assert "the labels of both selectors" in advice
    assert "--cascade=orphan" not in advice
    assert "--cascade=orphan" in planner(late, text(reading(written=both)))(after, code=2).err


def test_only_a_new_claim_needs_the_pods_deleted_by_hand(tmp_path):
    plan, advice = planner(tmp_path, text(reading())), "from the lowest ordinal up"
    more = {"volumeClaimTemplates": [CLAIM, CLAIM | {"metadata": {"name": "log"}}]}
    assert advice in plan(text(reading(written=more)), code=2).err
    assert advice not in plan(text(reading(written=claiming(storageClassName="ssd"))), code=2).err
