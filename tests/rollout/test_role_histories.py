"""Random histories of a service with roles: the promises hold for the pods of each role."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from random import Random

import pytest

from reconciler.rollout.ratio import Ratio
from reconciler.spec.controls import Order
from tests.rollout import test_histories as histories
from tests.support.role_world import RoleWorld
from tests.support.services import V1, service
from tests.support.world import BrokenPromise

FACTORS = [1, 2, 3, Fraction(3, 2), Fraction(4, 3), Fraction(5, 2), Fraction(6, 5)]


def random_roles(random):
    factors = [1, *random.choices(FACTORS, k=random.choice([1, 1, 1, 2]))]
    random.shuffle(factors)
    return dict(zip(("decode", "prefill", "router"), factors, strict=False))


def random_policy(random, size):
    policy = histories.random_policy(random, size)
    stages = tuple(each.model_copy(update={"experiment": None}) for each in policy.stages)
    return policy.model_copy(update={"stages": stages, "progress_deadline": 35})


def change_policy(world, random):
    world.push(policy=random_policy(random, world.intent.service.replicas))


def resize(world, random):
    size = world.intent.service.replicas
    world.push(replicas=min(6, random.choice([0, size + 1, size * 2, random.randint(1, 4)])))


def change_ratio(world, random):
    factors = [1, *random.choices(FACTORS, k=len(world.factors) - 1)]
    world.factors = dict(zip(world.factors, random.sample(factors, len(factors)), strict=True))
    world.push(replicas=random.randint(1, 5))
    if random.random() < 0.3:
        histories.push_revision(world, random)


def run_out_of_room(world, random):
    counts = world.ratio(world.intent.service.revision).counts
    world.room = sum(counts.values()) + random.randint(0, 4)


EVENTS = {
    histories.push_revision: 4,
    histories.push_earlier_revision: 2,
    resize: 2,
    change_ratio: 3,
    change_policy: 2,
    histories.kill_pods: 3,
    histories.restart: 2,
    histories.give_order: 2,
    histories.break_stable: 0.5,
    run_out_of_room: 0.5,
}


def live_through(seed):
    random = Random(seed)
    size = random.choice([1, 2, 2, 2, 3, 3, 4])
    first = service(V1, size).but(policy=random_policy(random, size))
    world = RoleWorld(random, first, random_roles(random))
    world.loses_writes, world.longest_drain = True, [0, 0, 4, 10][seed % 4]
    histories.push_revision(world, random)
    for event in random.choices(list(EVENTS), list(EVENTS.values()), k=random.randint(0, 3)):
        for _ in range(random.choice([1, 4, 9, 20])):
            world.tick()
            histories.approve(world)
        event(world, random)
    world.tell(orders={"git": Order(action="resume")})
    histories.finish(world)
    histories.let_a_good_revision_through(world)

    stable = world.progress.stable
    counts = {f"{stable}-{role}": count for role, count in world.ratio(stable).counts.items()}
    assert (world.progress.weights, world.progress.selected) == ({stable: 100}, stable)
    running = Counter(pod.revision for pod in world.pods)
    assert running == +Counter(counts if world.intent.service.replicas else {})
    if not world.broken and "aborted" not in world.progress.failure:
        assert stable == world.intent.service.revision
        assert {part: world.ready(part) for part in counts} == counts


@pytest.mark.parametrize("first", range(0, histories.HISTORIES, histories.BATCH))
@pytest.mark.slow
def test_every_role_keeps_the_promises_and_every_history_ends(first):
    for seed in range(first, first + histories.BATCH):
        try:
            live_through(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def folding(patch, change):
    folded = Ratio.folded
    patch.setattr(Ratio, "folded", lambda *arguments: change(folded(*arguments)))


def round_every_revision_up(patch):
    ratio = RoleWorld.ratio
    patch.setattr(RoleWorld, "ratio", lambda *x: replace(ratio(*x), rounds_up=True))


def take_one_role_for_all(patch):
    def change(pods):
        ready = min(pods.wanted, max(each.ready for each in pods.roles.values()))
        return replace(pods, ready=ready, listed=ready)

    folding(patch, change)


def take_back_pods_that_only_one_role_has(patch):
    folding(patch, lambda x: replace(x, draining=x.draining + x.terminating, terminating=0))


def round_up_to_new_counts_at_once(patch):
    patch.setattr("tests.support.role_world.caps", lambda *_: {})


def stop_all_roles_at_once(patch):
    patch.setattr("tests.support.role_world.still_called", lambda *_: [])


@pytest.mark.parametrize(
    ("sabotage", "broken"),
    [
        (round_every_revision_up, "budget"),
        (take_one_role_for_all, "traffic"),
        (take_back_pods_that_only_one_role_has, "budget"),
        (round_up_to_new_counts_at_once, "budget"),
        (stop_all_roles_at_once, "may call it"),
    ],
)
@pytest.mark.slow
def test_a_wrong_translation_is_caught(sabotage, broken, monkeypatch):
    sabotage(monkeypatch)
    with pytest.raises(BrokenPromise, match=broken):
        for seed in range(histories.HISTORIES):
            live_through(seed)
