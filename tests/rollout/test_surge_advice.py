"""What is advised when a surge finds no room. The messages are those of a real control plane."""

import pytest

from reconciler.rollout.budget import Budget
from reconciler.rollout.observed import Observed, Pods
from reconciler.rollout.shortage import shortage_in
from reconciler.rollout.surge_advice import advised_trouble
from tests.support.services import V1, V2, service
from tests.support.shared_room import GPU, footprint

NO_VICTIMS = "1 No preemption victims found for incoming pod, 2 Preemption is not helpful"


def scheduler(reasons, preemption=NO_VICTIMS):
    return (
        f"Unschedulable: 0/3 nodes are available: {reasons}. no new claims to deallocate, "
        f"preemption: 0/3 nodes are available: {preemption} for scheduling."
    )


def quota(name, used, limited):
    return (
        'FailedCreate: pods "shop-x" is forbidden: exceeded quota: full, '
        f"requested: {name}=1, used: {name}={used}, limited: {name}={limited}"
    )


NO_GPU = scheduler(f"3 Insufficient {GPU}")
ANTI_AFFINITY = scheduler("3 node(s) didn't match pod anti-affinity rules")
NO_PORTS = scheduler("1 node(s) didn't have free ports for the requested pod ports")
OLD = footprint({GPU: 1, "cpu": 2})
MORE_CPU = footprint({GPU: 1, "cpu": 3})
FITS = "`strategy: resourceUtil`, which stops an old pod first, would fit"


def advice(trouble, new=OLD, placed=0, old=4, size=4, **settings):
    policy = service(**settings).policy
    pods = {V1: Pods(old, old), V2: Pods(3, 3, unplaced=3 - placed, trouble=trouble)}
    observed = Observed(pods, footprints={V1: {"": OLD}, V2: {"": new}})
    said = advised_trouble(V2, observed, policy, Budget.of(policy, size))
    quote, _, advised = said.partition("; ")
    assert quote.rstrip(".") == trouble.rstrip(".")
    return advised


@pytest.mark.parametrize(
    "trouble",
    [
        NO_GPU,
        ANTI_AFFINITY,
        NO_PORTS,
        scheduler("3 node(s) didn't satisfy existing pods anti-affinity rules"),
        scheduler(f"1 Insufficient {GPU}, 2 node(s) didn't match Pod's node affinity/selector"),
        scheduler("3 Too many pods"),
        quota("pods", 4, 4),
        quota("count/pods", 4, 4),
        quota(f"requests.{GPU}", 4, 4),
        quota("limits.cpu", "7500m", 8),
    ],
)
def test_resource_util_is_named_where_an_old_pod_would_make_the_room(trouble):
    assert advice(trouble) == FITS


def test_only_what_is_lacking_must_not_grow():
    assert advice(NO_GPU, MORE_CPU) == advice(ANTI_AFFINITY, MORE_CPU) == FITS


@pytest.mark.parametrize(
    ("trouble", "case"),
    [
        (NO_GPU, {"new": footprint({GPU: 2})}),
        (NO_GPU, {"new": footprint({GPU: 1}, nodeSelector={"gpu": "h100"})}),
        (NO_GPU, {"strategy": "resourceUtil"}),
        (NO_GPU, {"size": 6}),  # the service grows as well
        (NO_GPU, {"old": 0, "size": 3}),
        (NO_PORTS, {"new": MORE_CPU}),
        (ANTI_AFFINITY, {"new": footprint({GPU: 1}, affinity={"podAntiAffinity": {"a": "b"}})}),
        (scheduler("3 node(s) didn't match Pod's node affinity/selector"), {}),
        (scheduler("3 Insufficient cpu", "3 Preemption is not helpful"), {}),
        (quota("pods", 6, 4), {}),
        (quota("requests.cpu", 8, 8), {"new": MORE_CPU}),
        (quota("limits.cpu", 8, 8), {"new": MORE_CPU}),
        ("ImagePullBackOff: no such image", {}),
    ],
)
def test_nothing_is_named_that_would_not_work(trouble, case):
    assert advice(trouble, **case) == ""


def test_a_smaller_surge_is_named_if_the_stages_allow_it():
    assert advice(NO_GPU, placed=2, surge=3) == "`surge: 2` would fit"
    together = [{"replicas": 3, "traffic": 0}]
    told = advice(NO_GPU, placed=2, surge=3, stages=together)
    assert told == f"{FITS} once no stage needs a spare pod"


def test_a_pod_that_no_other_could_make_room_for_lacks_nothing_to_wait_for():
    assert shortage_in(quota("pods", 1, 1)).resources == ("pods",)
    assert shortage_in(quota("pods", 0, 0)) is None
    assert shortage_in(scheduler("3 Insufficient cpu", "3 Preemption is not helpful")) is None


def test_a_single_replica_is_told_of_its_outage():
    assert "stops the only pod first" in advice(NO_GPU, old=1, size=1)
