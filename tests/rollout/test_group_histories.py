"""The random histories, where a replica is a group of pods and a set removes its highest."""

from random import Random

import pytest

from reconciler.rollout import step
from reconciler.rollout.observed import Pods
from tests.rollout.test_histories import BATCH, HISTORIES, live_through
from tests.support.group_world import GroupWorld
from tests.support.services import V1, service
from tests.support.world import NEVER, BrokenPromise

V2 = "b" * 10


class FailingGroups(GroupWorld):
    """Every push finds some groups with a pod down, at times for longer than a rollout takes."""

    def push(self, **changes):
        super().push(**changes)
        if changes.get("revision") != "f" * 10 and self.random.random() < 0.5:
            ready = [group for group in self.pods if self._is_ready(group)]
            for group in self.random.sample(ready, min(len(ready), self.random.randint(1, 2))):
                self.crash(group, self.random.choice([None, 10, 60]))


def live_with_groups(seed):
    live_through(seed, FailingGroups, lambda random: random.randint(1, random.choice([4, 4, 12])))


@pytest.mark.parametrize("first", range(0, HISTORIES, BATCH))
@pytest.mark.slow
def test_every_move_keeps_the_promises_and_every_history_ends(first):
    for seed in range(first, first + BATCH):
        try:
            live_with_groups(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def take_unready_groups_to_go_first(patch):
    patch.setattr(Pods, "size_with", lambda pods, ready: ready)


def give_up_capacity_while_there_is_room(patch):
    next_move = step.next_move

    def hasty(goal, budget, observed, weights):
        for name, pods in observed.revisions.items():
            if pods.gaps and pods.caught_up and pods.wanted > goal[name].pods:
                return step.Scale(name, pods.wanted - 1)
        return next_move(goal, budget, observed, weights)

    patch.setattr("reconciler.rollout.attempt.next_move", hasty)


@pytest.mark.parametrize(
    "sabotage", [take_unready_groups_to_go_first, give_up_capacity_while_there_is_room]
)
def test_a_step_that_ignores_the_order_is_caught(sabotage, monkeypatch):
    sabotage(monkeypatch)
    with pytest.raises(BrokenPromise):
        for seed in range(HISTORIES):
            live_with_groups(seed)


def with_a_lost_group(size, index, **policy):
    world = GroupWorld(Random(0), service(V1, size, **{"surge": 1, **policy}))
    world.crash(world.groups(V1)[index], NEVER)
    world.restart(10)  # so that the controller has seen it
    world.push(revision=V2)
    return world


def least_ready_until_rest(world):
    seen = []
    world.run(
        lambda: (
            seen.append(world.ready(V1) + world.ready(V2))
            or world.progress.report.phase in ("Healthy", "RolledBack", "Waiting", "Paused")
        )
    )
    return min(seen)


@pytest.mark.parametrize("index", range(6))
def test_a_release_gets_past_a_group_that_never_recovers(index):
    world = with_a_lost_group(6, index)
    assert least_ready_until_rest(world) == 5
    assert (world.progress.stable, world.ready(V2)) == (V2, 6)


def test_a_stage_rests_with_every_ready_group_that_fits():
    world = with_a_lost_group(4, 0, stages=[{"traffic": 25, "approval": True}])
    world.run()
    assert (world.progress.report.gate, world.ready(V1), world.ready(V2)) == ("approval", 3, 1)


def test_the_last_ready_group_is_never_given_up():
    world = with_a_lost_group(2, 0, strategy="resourceUtil")
    world.run()
    assert (world.progress.stable, world.ready(V1)) == (V1, 1)
    assert step.BLOCKED_BY_A_GAP in world.progress.failure
