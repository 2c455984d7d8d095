"""A model that loads for twenty minutes, under the default deadline of ten."""

from random import Random

import pytest

from reconciler.rollout.deadline import ProgressTimer
from reconciler.rollout.health import Health, symptom_of_pods
from reconciler.rollout.intent import begin
from reconciler.rollout.observed import Observed, Pods
from reconciler.rollout.starts import Start, allowance_in
from reconciler.spec.controls import Order
from reconciler.spec.start_time import WARM_UP
from tests.support.services import V1, V2, service
from tests.support.world import World

LOADS, ALLOWED, DEADLINE = 1200, 1500, 600
NOTE = "container app is starting, and its probes allow 25m"


def slow(replicas=2, allowance=ALLOWED, **policy):
    world = World(Random(1), service(V1, replicas, **{"surge": 1, **policy}))
    world.loads, world.allowance = {V1: LOADS, V2: LOADS}, allowance
    world.reports.clear()
    return world


def messages(world):
    return [report.message for report, _ in world.reports]


def phases(world):
    return {report.phase for report, _ in world.reports}


def pod_of(world, revision):
    return next(pod for pod in world.pods if pod.revision == revision)


def run_for(world, seconds):
    end = world.now + seconds
    world.run(until=lambda: world.now > end or world.progress.failure)


@pytest.mark.parametrize("strategy", ["availability", "resourceUtil", "recreate"])
def test_it_rolls_out_and_the_status_says_why_it_waits(strategy):
    world = slow(strategy=strategy)
    world.push(revision=V2)
    world.run()
    assert (world.progress.stable, world.progress.failure) == (V2, "")
    assert 1 <= sum(NOTE in each for each in messages(world)) <= 2  # one for each step
    assert messages(world)[-1] == f"{V2} is stable"


def test_without_a_startup_probe_it_fails():
    world = slow(allowance=0)
    world.push(revision=V2)
    world.run()
    assert "made no progress in 10m" in world.progress.failure


def test_a_quick_start_adds_nothing_to_the_status():
    world = slow()
    world.loads[V2] = 5
    world.push(revision=V2)
    world.run()
    assert not any(NOTE in each for each in messages(world))


def test_a_first_deployment():
    world = slow()
    world.pods, world.wanted = [], {}
    world.progress = begin(world.intent, Observed())
    world.restart(10)
    world.run()
    assert (phases(world), world.ready(V1)) == ({"Progressing", "Healthy"}, 2)


def test_a_rollback_waits_for_the_stable_model():
    world = slow(stages=[{"traffic": 50, "approval": True}])
    world.push(revision=V2)
    world.run()
    world.tell(orders={"git": Order(action="abort", revision=V2)})
    world.run()
    assert (world.progress.report.phase, world.ready(V1)) == ("RolledBack", 2)
    assert not any("blocked" in each for each in messages(world))


def test_a_baseline_is_waited_for():
    world = slow(4, surge=2, stages=[{"traffic": 25, "baseline": True, "approval": True}])
    world.loads[V2] = 0
    world.push(revision=V2)
    world.run()
    assert (world.progress.traffic, world.ready(world.progress.baseline)) == (25, 1)


def test_an_evicted_stable_pod_does_not_fail_a_quick_revision():
    world = slow(3)
    world.loads[V2] = 0
    world.crash(pod_of(world, V1))
    world.push(revision=V2)
    world.run()
    assert (world.progress.stable, world.progress.failure) == (V2, "")


def test_evictions_at_a_gate_and_at_rest_fail_nothing():
    world = slow(stages=[{"traffic": 50, "approval": True}])
    for revision in (V1, V1, V2, V2, V2):
        world.push(revision=revision)
        world.run()
        world.crash(pod_of(world, revision))
        run_for(world, LOADS + 100)
    assert not phases(world) & {"Failed", "RollingBack"}
    assert world.progress.traffic == 50


@pytest.mark.parametrize("remade_every", [100, 1400, 10_000])
def test_a_pod_that_never_starts_fails_in_time_however_often_it_is_made_again(remade_every):
    world = slow()
    world.broken.add(V2)
    world.push(revision=V2)
    began = world.now
    for _ in range(30):
        run_for(world, remade_every)
        if world.progress.failure:
            break
        world.crash(pod_of(world, V2))
    assert "made no progress in 10m" in world.progress.failure
    assert DEADLINE < world.now - began < ALLOWED + DEADLINE + 30


def test_the_seconds_before_a_start_ends_are_not_the_deadlines():
    timer, step = ProgressTimer(), {"running": True, "pods": {V2: 1}, "size": 1, "starved": True}
    for now, starts in [(0, []), (1, [Start("app", 60)]), (6, [Start(WARM_UP, 60)]), (10, [])]:
        timer = timer.read(now, 6, starts=starts, **step)
    assert (timer.elapsed, timer.starting.used) == (1, {"app": 5, WARM_UP: 4})


def test_the_time_used_outlives_the_controller_and_is_seldom_stored():
    world, stored = slow(), []
    world.push(revision=V2)
    world.run(
        until=lambda: stored.append(world.progress.timer.rounded(DEADLINE)) or len(stored) > 200
    )
    assert stored[-1].starting.used["app"] > 200
    assert len(set(map(repr, stored))) < 50


def test_a_replacement_that_starts_is_no_fault_while_another_pod_serves_and_no_cure():
    def cause(ready, health):
        starts = [Start("app", ALLOWED)] * (2 - ready)
        symptom = symptom_of_pods(health, Observed({V1: Pods(2, 2, ready, ready)}), 2, starts)
        return symptom and symptom.cause

    assert cause(1, Health()) is None
    assert cause(0, Health()) == f"0 of 2 pods are ready; {NOTE}"
    assert cause(1, Health(cause="it crashed")) == f"some of its pods are not ready; {NOTE}"


@pytest.mark.parametrize("start", [Start("app", 1500), Start("app", 7215), Start(WARM_UP, 30)])
def test_the_allowance_is_read_back_from_a_status(start):
    assert allowance_in(f"starting {V2}; {start.note}; since noon") == start.allowance
    assert allowance_in(f"starting {V2}; {start.overrun}; since noon") == 0
