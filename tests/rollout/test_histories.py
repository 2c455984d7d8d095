"""Random histories: every move keeps promises 1 to 3, and every history ends."""

from dataclasses import replace
from itertools import chain, filterfalse
from random import Random

import pytest

from reconciler.core.header_mirror import NO_HEADER_MIRROR
from reconciler.core.names import is_baseline
from reconciler.rollout import step
from reconciler.rollout.observed import Observed, Pods
from reconciler.spec.controls import Approval, Order
from tests.support.services import V1, service
from tests.support.world import BrokenPromise, World

HISTORIES = 2000
BATCH = 250


def coin(random):
    return random.random() < 0.5


def random_size(random):
    return random.randint(1, random.choices([4, 12, 40, 200], [32, 26, 5, 1])[0])


def random_policy(random, size):
    surges = ["10%", "25%", "34%", "100%", 3, 5] + [1, 1, 2] * (size < 40 or random.random() < 0.2)
    policy = {
        "strategy": random.choices(["availability", "resourceUtil", "recreate"], [12, 7, 1])[0],
        "surge": random.choice(surges),
        "rollbackSurge": random.choice([None, None, *surges]),
        "progressDeadline": "90s",
        "rollback": random.choices(["automatic", "manual"], [5, 1])[0],
    }
    if policy["strategy"] != "recreate" and random.random() < 0.6:
        policy["stages"] = [
            {"traffic": traffic, "pause": f"{random.choice([0, 4])}s", "approval": traffic % 5 == 1}
            for traffic in sorted(random.sample(range(101), random.randint(1, 3)))
        ]
        if random.random() < 0.2:
            policy["stages"] = [{"replicas": random.choice([1, "25%"]), "approval": True}]
        if random.random() < 0.3:
            policy["stages"].insert(0, {"traffic": 0, "replicas": random.choice([1, "100%"])})
        for stage in policy["stages"]:
            has_pods = stage.get("traffic") or stage.get("replicas")
            stage["baseline"] = bool(has_pods and stage.get("traffic", 0) <= 50) and coin(random)
            if has_pods and coin(random):
                stage |= random.choice([{"mirror": 50}, {"header": {"name": "a", "value": "b"}}])
            if coin(random) and coin(random):
                templates = [{"name": "new", "specRef": "canary", "weight": 5}]
                stage["experiment"] = {"duration": "9s", "templates": templates}
    return service(**policy).policy


def push_revision(world, random):
    revision = f"{random.randrange(16**10):010x}"
    if random.random() < 0.3:
        world.broken.add(revision)
    world.push(revision=revision)


def push_earlier_revision(world, random):
    world.push(revision=random.choice(sorted(filterfalse(is_baseline, world.wanted))))


def resize(world, random):
    size = world.intent.service.replicas
    world.push(
        replicas=min(200, random.choice([0, size + 1, size * 2, random.randint(1, size + 3)]))
    )


def follow_the_load(world, random):
    for _ in range(random.randint(1, 6)):
        size = world.intent.service.replicas
        world.autoscale(min(20, random.choice([0, 1, size // 2, size + 1, 10 * size])))
        for _ in range(random.choice([1, 3, 9])):
            world.tick()


def change_policy(world, random):
    world.push(policy=random_policy(random, world.intent.service.replicas))


def kill_pods(world, random):
    running = [pod for pod in world.pods if pod.ready_at is not None]
    for pod in random.sample(running, min(len(running), random.choice([1, 1, 3, 200]))):
        world.crash(pod, random.choice([None, 3, 20]))


def break_stable(world, random):
    world.broken.add(world.progress.stable)


def run_out_of_room(world, random):
    world.room = world.intent.service.replicas + random.randint(0, 2)


def restart(world, random):
    world.restart(random.choice([0, 5, 3600]))


def give_order(world, random):
    action = random.choice(["pause", "abort", "retry", "resume", "suspend"])
    urgent = action == "abort" and coin(random)
    order = Order(action=action, revision=world.progress.revision, at=str(world.now), urgent=urgent)
    world.tell(orders={"git": order})


EVENTS = {
    push_revision: 4,
    push_earlier_revision: 2,
    resize: 2,
    follow_the_load: 3,
    change_policy: 2,
    kill_pods: 3,
    restart: 2,
    give_order: 2,
    break_stable: 0.5,
    run_out_of_room: 0.5,
}


def approve(world):
    progress = world.progress
    if progress.report.gate in ("approval", "inconclusive"):
        approval = Approval(
            revision=progress.revision,
            stage=progress.stage,
            commit=progress.commit,
            inconclusive=True,
        )
        world.tell(approval=approval)
    if progress.report.gate == "rollback":
        order = Order(action="abort", revision=progress.revision, at=str(world.now))
        world.tell(orders={"git": order})
    return progress.report.gate in ("approval", "inconclusive", "rollback")


def finish(world):
    world.run()
    while approve(world):
        world.run()


def let_a_good_revision_through(world):
    """Once the cluster is well again, one always gets through."""
    if world.progress.report.phase not in ("Healthy", "RolledBack") or world.room < 1000:
        assert world.broken or world.room < 1000
        world.room = float("inf")
        policy = world.intent.service.policy
        if world.progress.stable in world.broken:  # and so is any copy of it
            stages = tuple(each.model_copy(update={"baseline": False}) for each in policy.stages)
            policy = policy.model_copy(update={"stages": stages})
        world.push(revision="f" * 10, policy=policy)
        finish(world)
        assert world.progress.report.phase == "Healthy"


def live_through(seed, make_world=World, choose_size=random_size):
    random = Random(seed)
    size = choose_size(random)
    world = make_world(random, service(V1, size).but(policy=random_policy(random, size)))
    world.loses_writes, world.longest_drain = True, [0, 0, 5, 20][seed % 4]
    push_revision(world, random)
    for event in random.choices(list(EVENTS), list(EVENTS.values()), k=random.randint(0, 4)):
        for _ in range(random.choice([1, 4, 12, 40])):
            world.tick()
            approve(world)
        event(world, random)
    world.tell(orders={"git": Order(action="resume")})
    finish(world)
    let_a_good_revision_through(world)

    size, stable = world.intent.service.replicas, world.progress.stable
    assert world.progress.weights == {stable: 100}
    assert world.progress.selected == stable
    assert (world.progress.header_mirror, world.progress.experiment) == (NO_HEADER_MIRROR, None)
    assert [pod.revision for pod in world.pods] == [stable] * size
    if not world.broken and "aborted" not in world.progress.failure:
        assert (stable, world.ready(stable)) == (world.intent.service.revision, size)


@pytest.mark.parametrize("first", range(0, HISTORIES, BATCH))
@pytest.mark.slow
def test_every_move_keeps_the_promises_and_every_history_ends(first):
    for seed in range(first, first + BATCH):
        try:
            live_through(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def shrink_before_the_router_follows(patch):
    next_move = step.next_move
    patch.setattr(
        "reconciler.rollout.attempt.next_move",
        lambda goal, budget, observed, weights: next_move(
            goal, budget, replace(observed, unrouted=""), weights
        ),
    )


def move_traffic_before_pods_are_ready(patch):
    patch.setattr(Pods, "routable", property(lambda pods: pods.wanted))


def shrink_before_new_pods_are_ready(patch):
    patch.setattr(Observed, "serving", property(lambda observed: observed.wanted))


def grow_before_old_pods_are_gone(patch):
    patch.setattr(Pods, "occupied", property(lambda pods: max(pods.wanted, pods.live)))


def grow_while_old_pods_drain(patch):
    occupied = property(lambda pods: max(pods.wanted, pods.live) + pods.terminating)
    patch.setattr(Pods, "occupied", occupied)


def resize_before_the_last_resize_shows(patch):
    patch.setattr(Pods, "caught_up", True)


@pytest.mark.parametrize(
    "sabotage",
    [
        shrink_before_the_router_follows,
        move_traffic_before_pods_are_ready,
        shrink_before_new_pods_are_ready,
        grow_before_old_pods_are_gone,
        grow_while_old_pods_drain,
        resize_before_the_last_resize_shows,
    ],
)
@pytest.mark.slow
def test_a_step_out_of_order_is_caught(sabotage, monkeypatch):
    sabotage(monkeypatch)
    with pytest.raises(BrokenPromise):
        for seed in chain([89, 564], range(HISTORIES)):  # those two show the rarest faults
            try:
                live_through(seed)
            except BrokenPromise:
                raise
            except AssertionError:
                continue  # it went wrong, but not in a way that the promises forbid
