"""Drains, evictions, slow routers and the escape, in the simulated cluster."""

from random import Random

import pytest

from reconciler.analysis.verdict import AnalysisResult, Verdict
from reconciler.rollout.checks import checks
from reconciler.spec.controls import Order
from tests.support.services import V1, V2, service
from tests.support.world import World

HALFWAY = {"traffic": 50, "approval": True}


def rolling(replicas=10, **policy):
    world = World(Random(1), service(V1, replicas, surge=1, **policy))
    world.push(revision=V2)
    return world


def abort(world, **fields):
    world.weights.clear()
    world.tell(orders={"git": Order(action="abort", revision=V2, **fields)})


def test_drains_far_longer_than_the_deadline_fail_nothing():
    world = rolling(3, progressDeadline="60s")
    world.longest_drain = 900
    world.run()
    assert (world.progress.stable, world.progress.failure) == (V2, "")


def test_a_pod_that_waits_for_the_gpu_of_a_draining_one_fails_nothing():
    world = World(Random(1), service(V1, 4, surge=2, progressDeadline="60s"))
    world.room, world.longest_drain = 5, 900
    world.push(revision=V2)
    world.run()
    assert (world.progress.stable, world.progress.failure) == (V2, "")


def test_an_abort_takes_back_the_pod_that_is_draining():
    world = rolling(3)
    world.longest_drain, before = 10_000, list(world.pods)
    world.run(until=lambda: any(pod.drained_at for pod in world.pods))
    abort(world)
    world.run(until=lambda: world.progress.weights == {V1: 100})
    assert [pod for pod in world.pods if pod.revision == V1] == before


@pytest.mark.parametrize("traffic", [10, 50])
def test_evictions_during_a_long_pause_do_not_add_up(traffic):
    world = rolling(progressDeadline="60s", stages=[{"traffic": traffic, "approval": True}])
    for _ in range(60):
        world.run()
        world.tick()
        world.crash(next(pod for pod in world.pods if pod.revision == V2))
        world.run(until=lambda: world.ready(V2) == traffic // 10)
    world.run()
    assert (world.progress.traffic, world.progress.failure) == (traffic, "")


def test_the_traffic_of_a_revision_with_no_pod_leaves_it_in_one_write():
    world = rolling(stages=[HALFWAY])
    world.run()
    world.weights.clear()
    for pod in [pod for pod in world.pods if pod.revision == V2]:
        world.crash(pod, back_in=200)
    world.run(until=lambda: world.weights)
    assert world.weights == [{V1: 100}]


def test_no_pod_starts_before_a_slow_router_knows_of_its_revision():
    world = rolling(2)
    world.named = frozenset([V1])
    for _ in range(20):
        decision = world.tick()
    assert (decision.detail, V2 in world.wanted) == (f"the routes do not name {V2} yet", False)
    world.named |= {V2}
    world.run()
    assert world.progress.stable == V2


def test_an_urgent_abort_moves_all_traffic_in_one_write_and_all_pods_in_one_step():
    world, sizes = rolling(stages=[HALFWAY]), set()
    world.run()
    abort(world, urgent=True)
    world.tick()
    assert world.weights == [{V1: 100}]
    world.run(until=lambda: sizes.add(world.wanted[V2]) or world.ready(V1) == 10)
    assert sizes <= {5, 0}
    world.run()
    assert (world.progress.report.phase, world.progress.in_emergency) == ("RolledBack", False)


def test_an_escape_regrows_the_stable_revision_without_waiting_for_the_router():
    world = rolling(stages=[HALFWAY], rollbackSurge="100%")
    world.run()
    abort(world, urgent=True)
    world.tick()
    world.routed_at = world.now + 300
    world.run(until=lambda: world.ready(V1) == 10)
    assert (world.now < world.routed_at, world.wanted[V2]) == (True, 5)


def test_an_urgent_abort_hurries_a_rollback_that_has_begun():
    world = rolling(stages=[HALFWAY])
    world.run()
    abort(world)
    world.run(until=lambda: world.weights)
    abort(world, urgent=True)
    world.tick()
    assert world.weights == [{V1: 100}]


@pytest.mark.parametrize(
    ("traffic", "error_rate", "writes"),
    [(50, 1.0, 1), (50, 0.2, 5), (50, None, 5), (90, 1.0, 1), (20, 0.6, 1)],
)
def test_a_verdict_ends_the_traffic_at_once_if_that_fails_fewer_requests(
    traffic, error_rate, writes
):
    world = rolling(stages=[{"traffic": traffic, "analysis": [{"templateName": "errors"}]}])
    world.run(until=lambda: world.progress.report.gate == "analysis")
    world.weights.clear()
    world.error_rates = {V2: error_rate}
    failed = Verdict(AnalysisResult.FAILED)
    world.tell(verdicts=dict.fromkeys(checks(world.intent.service, world.progress), failed))
    world.run()
    assert (world.progress.report.phase, len(world.weights)) == ("RolledBack", writes)


def test_a_revision_that_routers_cannot_reach_gets_no_traffic_and_fails():
    world = rolling(4, progressDeadline="60s")
    world.unreachable = {V2}
    world.run()
    assert world.progress.failure and world.weights == [{V1: 100}]


def test_a_canary_gives_its_traffic_back_for_as_long_as_it_is_unreachable():
    world = rolling(4, stages=[HALFWAY])
    world.run()
    world.unreachable, world.crashed_at = {V2}, world.now
    world.run(until=lambda: world.progress.weights == {V1: 100})
    world.unreachable = set()
    world.run()
    assert (world.progress.traffic, world.progress.failure) == (50, "")


def test_an_unreachable_stable_revision_keeps_its_pods():
    world = World(Random(1), service(V1, 4, surge=1, progressDeadline="60s"))
    world.unreachable, before = {V1}, list(world.pods)
    world.run()
    assert world.pods == before
