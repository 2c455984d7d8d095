from reconciler.plan.plan import plan
from reconciler.plan.starting_point import KnownHistory
from tests.support.documents import routed, valid
from tests.support.pools import picker, picker_rule, pool

SHOP = {"ports": [{"port": 80, "targetPort": 8080}], "replicas": 4, "overrides": {"surge": 1}}
PLAIN = [routed({"gateway": {"name": "web"}}, **SHOP)]
POOLED = [routed({"gateway": {"name": "web"}}, inferencePool="llama", **SHOP), pool()]


def planned(before, after):
    record = KnownHistory(lambda _: None, lambda _: None, 0)
    return plan(valid(before), valid(after), record, with_patches=True)


def test_a_new_pool_is_a_rollout_whose_pickers_are_apart_from_the_budget():
    found = planned(PLAIN, [*POOLED, picker(), picker_rule()])
    (rollout,) = found.services
    assert (rollout.change, rollout.peak_pods) == ("rollout", 5)
    assert rollout.what == (
        "gives each revision a pool and an endpoint picker of 1 pod, apart from the budget",
        "adds the InferencePool llama",
    )
    created = {each.target.kind for each in rollout.patches[0] if each.verb == "create"}
    assert created == {"InferencePool", "Deployment", "Service", "DestinationRule"}
    assert "DestinationRule tls is copied to each revision of shop/shop, at once." in found.notes


def test_a_change_to_the_picker_is_shown():
    (rollout,) = planned([*POOLED, picker()], [*POOLED, picker(image="epp:2")]).services
    assert rollout.what[1].startswith("picker: ") and rollout.what[1].endswith("epp:2")
