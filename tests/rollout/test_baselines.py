"""Stages with a baseline. The world checks every move against the promises as it goes."""

from random import Random

import pytest

from reconciler.rollout.checks import built_ins, checks
from reconciler.rollout.simulation import settled, simulate
from reconciler.rollout.stages import StagePlan, infeasible_stages
from reconciler.spec.controls import Order
from tests.support.services import V1, V2, V3, service
from tests.support.world import NEVER, World


def compared(traffic, **more):
    return {"traffic": traffic, "baseline": True, "approval": True, **more}


def held_at(stage, replicas=10, **policy):
    world = World(Random(1), service(V1, replicas, stages=[stage], **policy))
    world.push(revision=V2)
    world.run()
    assert world.progress.report.gate == "approval"
    return world


@pytest.mark.parametrize(
    ("replicas", "stage", "policy", "each", "stable"),
    [
        (10, compared(10), {}, 1, 8),
        (10, compared(5), {}, 1, 9),
        (10, compared(30), {"strategy": "resourceUtil"}, 3, 4),
        (2, compared(50), {"strategy": "resourceUtil"}, 1, 0),
        (1, compared(10), {"surge": 2}, 1, 1),
        (3, compared(0, replicas=1), {"surge": 2}, 1, 3),
    ],
)
def test_the_baseline_has_the_canarys_pods_and_traffic(replicas, stage, policy, each, stable):
    world = held_at(stage, replicas, **policy)
    progress = world.progress
    assert [world.ready(name) for name in (V2, progress.baseline, V1)] == [each, each, stable]
    assert progress.weights.get(progress.baseline, 0) == progress.traffic == stage["traffic"]
    assert max(weights.get(V2, 0) for weights in world.weights) == stage["traffic"]


def test_a_baseline_that_does_not_fit_names_the_surge():
    ((index, advice),) = infeasible_stages(service(stages=[compared(10)]).policy, 3)
    assert (index, "1 new + 1 baseline + 3 old pods, which is a surge of 2" in advice) == (0, True)


def test_a_failed_canary_loses_its_traffic_before_the_baseline_does():
    world = held_at(compared(30))
    baseline = world.progress.baseline
    world.weights.clear()
    world.tell(orders={"git": Order(action="abort", revision=V2)})
    world.run()
    assert [each.get(V2, 0) for each in world.weights[:3]] == [20, 10, 0]
    assert world.weights[2][baseline] == 30
    assert [pod.revision for pod in world.pods] == [V1] * 10


@pytest.mark.parametrize("strategy", ["availability", "resourceUtil"])
@pytest.mark.parametrize("still_serves", [True, False])
def test_a_stable_revision_that_cannot_start_does_not_block_its_fix(strategy, still_serves):
    stage = compared(25, approval=False, pause="10s")
    world = World(Random(1), service(V1, 4, stages=[stage], strategy=strategy))
    world.broken.add(V1)
    for pod in [] if still_serves else world.pods:
        world.crash(pod, back_in=NEVER)
    began = world.now
    world.push(revision=V2)
    world.run()
    assert [pod.revision for pod in world.pods] == [V2] * 4
    assert any(report.gate == "pause" for report, _ in world.reports)
    assert any("without a baseline" in report.message for report, _ in world.reports)
    assert (world.now - began > 600) == still_serves, "an outage does not wait for the deadline"


def test_without_a_baseline_the_stable_revision_is_compared_and_a_bad_canary_still_fails():
    stage = compared(25, judge={"preset": "http"})
    world = World(Random(1), service(V1, 4, stages=[stage], progressDeadline="1m"))
    world.broken.add(V1)
    world.push(revision=V2)
    world.run(until=lambda: world.progress.report.gate == "analysis")
    (check,) = checks(world.intent.service, world.progress)
    assert built_ins(world.intent.service, world.progress, check)["baseline-revision"] == V1
    world.broken.add(V3)
    world.push(revision=V3)
    world.run()
    assert f"pods of {V3} are ready" in world.progress.failure


def test_every_ladder_can_be_climbed_and_the_canary_never_outruns_its_stage():
    random = Random(4)
    for _ in range(300):
        size = random.choice([*[random.randint(1, 12)] * 6, random.randint(1, 60)])
        stages = [
            {"traffic": traffic, "baseline": traffic <= 50 and random.random() < 0.7}
            for traffic in sorted(random.sample(range(1, 60), 2))
        ]
        strategy = random.choice(["availability", "resourceUtil"])
        rollout = service(V2, size, surge=random.randint(1, 3), strategy=strategy, stages=stages)
        levels = StagePlan.for_service(rollout).levels
        for moment in simulate(rollout, settled(V1), size):
            reviewed = max(level.traffic for level in levels[: moment.progress.stage + 1])
            assert moment.progress.traffic <= reviewed, (size, rollout.policy)


@pytest.mark.parametrize(
    ("before", "after", "strategy", "traffic"),
    [
        (3, 6, "availability", 15),
        (3, 7, "availability", 15),
        (4, 9, "availability", 12),
        (6, 9, "resourceUtil", 12),
    ],
)
def test_a_baseline_that_grew_with_the_service_gives_its_room_to_the_canary(
    before, after, strategy, traffic
):
    world = World(Random(0), service(V1, before, surge=1, strategy=strategy, stages=[compared(15)]))
    world.push(revision=V2)
    world.run(until=lambda: world.progress.baseline in world.progress.weights)
    world.push(replicas=after)
    world.run()
    assert (world.progress.report.gate, world.progress.traffic) == ("approval", traffic)
