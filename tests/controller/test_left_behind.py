"""What a pool and its picker select once their service is left to run without the controller."""

from reconciler.controller.services.orphan import selectors_without_us
from reconciler.render.manifests import all_objects, settled_layout
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET
from tests.render.test_pools import files
from tests.support.documents import pod, resolved
from tests.support.leader_worker_sets import KIND, leader_worker_set


def objects_of(documents):
    shop = resolved(documents)
    made = all_objects(shop, settled_layout(shop))
    name = f"shop-{shop.revision}"
    return {(x["kind"], x["metadata"]["name"].removeprefix(name)): x for x in made}


def test_a_pool_of_groups_takes_the_leaders_that_nobody_admits_any_more():
    written = files(template=None, workloadRef={"kind": KIND, "name": "model"})
    objects = objects_of([*written, leader_worker_set(pod(), pod())])
    leaders = LEADER_WORKER_SET.leader_labels
    (selector,) = selectors_without_us(objects["InferencePool", ""], None, leaders)
    group = objects[KIND, "-lws"]["spec"]["leaderWorkerTemplate"]
    assert selector.items() <= (group["leaderTemplate"]["metadata"]["labels"] | leaders).items()
    assert not selector.items() <= group["workerTemplate"]["metadata"]["labels"].items()


def test_with_an_adopted_workload_the_pool_follows_it_and_the_picker_keeps_its_own_pods():
    objects = objects_of(files())
    adopted = {"kind": "Deployment", "spec": {"selector": {"matchLabels": {"app": "llama"}}}}
    assert selectors_without_us(objects["InferencePool", ""], adopted, {})[-1] == {"app": "llama"}
    assert selectors_without_us(objects["Service", "-picker"], adopted, {}) == []
