"""Random histories of StatefulSets and DaemonSets keep the promises, and every one ends."""

from dataclasses import replace
from random import Random

import pytest

from reconciler.rollout import in_place
from reconciler.rollout.budget import Budget
from reconciler.rollout.in_place.target import target_of
from reconciler.spec.controls import Order
from reconciler.workloads import stateful_set
from tests.rollout.test_histories import approve, coin, finish, give_order, push_revision, restart
from tests.support.in_place_world import DaemonSetWorld, StatefulSetWorld
from tests.support.services import V1, service
from tests.support.world import BrokenPromise

HISTORIES = 2000
BATCH = 500


def random_policy(random, on_nodes):
    surges = [1, 1, 1, 2, "25%", "100%"]
    policy = {
        "strategy": "inPlace",
        "surge": random.choice(surges),
        "rollbackSurge": random.choice([None, *surges]) if on_nodes else None,
        "progressDeadline": "90s",
        "rollback": random.choices(["automatic", "manual"], [5, 1])[0],
    }
    if random.random() < 0.7:
        policy["stages"] = [
            {"traffic": traffic, "pause": f"{random.choice([0, 4])}s", "approval": traffic % 3 == 1}
            for traffic in sorted(random.sample(range(101), random.randint(1, 3)))
        ]
        if coin(random):
            first = {"nodes": {"canary": "true"}} if on_nodes and coin(random) else {"replicas": 1}
            policy["stages"].insert(0, first | {"approval": coin(random)})
    return service(**policy).policy


def push_earlier_revision(world, random):
    world.push(revision=random.choice(world.known))


def change_policy(world, random):
    world.push(policy=random_policy(random, world.kind.runs_on_nodes))


def kill_pods(world, random):
    running = list(world.pods.values())
    for pod in random.sample(running, min(len(running), random.choice([1, 1, 3, 200]))):
        world.crash(pod, random.choice([None, 3, 20]))


def break_stable(world, random):
    world.broken.add(world.progress.stable)


def resize(world, random):
    size = world.intent.service.replicas
    world.push(replicas=random.choice([0, size + 1, size * 2, random.randint(1, size + 3)]))


def change_nodes(world, random):
    for _ in range(random.randint(1, 3)):
        name = random.choice(sorted(world.nodes))
        if name == "node-1" or coin(random):  # a stage may need that one
            world.join()
        elif coin(random):
            world.change_node(name, cordoned=True)
        elif coin(random):
            world.change_node(name, ready=not world.nodes[name].ready)
        else:
            world.leave(name)


EVENTS = {
    push_revision: 4,
    push_earlier_revision: 2,
    change_policy: 2,
    kill_pods: 3,
    restart: 2,
    give_order: 2,
    break_stable: 0.5,
}


def live_through(seed, kind):
    random, on_nodes = Random(seed), kind == "DaemonSet"
    size = random.randint(1, random.choices([3, 5, 12], [14, 8, 1])[0])
    spec = service(V1, size).but(policy=random_policy(random, on_nodes))
    if on_nodes:
        world, events = DaemonSetWorld(random, spec), EVENTS | {change_nodes: 6}
    else:
        world, events = StatefulSetWorld(random, spec, parallel=coin(random)), EVENTS | {resize: 3}
    world.longest_drain = [0, 5, 20][seed % 3]
    push_revision(world, random)
    for event in random.choices(list(events), list(events.values()), k=random.randint(0, 4)):
        for _ in range(random.choice([1, 4, 12, 40])):
            world.tick()
            approve(world)
        event(world, random)
    world.tell(orders={"git": Order(action="resume")})
    finish(world)

    # A good revision always gets through, if it may replace all that is broken in one stage.
    if world.progress.report.phase not in ("Healthy", "RolledBack") or not all_ready(world):
        assert world.broken
        world.push(
            revision="f" * 10, policy=world.intent.service.policy.model_copy(update={"stages": ()})
        )
        finish(world)
        assert world.progress.report.phase == "Healthy"

    stable = world.progress.stable
    assert (world.progress.weights, world.progress.replacement) == ({stable: 100}, None)
    assert [world.pods[name].revision for name in world.places()] == [stable] * len(world.places())
    assert world.written.revision == stable
    if not on_nodes:
        assert (len(world.pods), world.written.partition) == (world.intent.service.replicas, 0)
    failure = world.progress.failure
    if not (world.broken or "aborted" in failure or "the node" in failure):
        assert stable == world.intent.service.revision and all_ready(world)


def all_ready(world):
    return all(name in world.pods and world.is_ready(world.pods[name]) for name in world.places())


@pytest.mark.parametrize("first", range(0, HISTORIES, BATCH))
@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet"])
@pytest.mark.slow
def test_every_move_keeps_the_promises_and_every_history_ends(kind, first):
    for seed in range(first, first + BATCH):
        try:
            live_through(seed, kind)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def start_before_the_router_follows(patch):
    next_move = in_place.next_move
    patch.setattr(
        in_place,
        "next_move",
        lambda goal, budget, observed, progress: next_move(
            goal, budget, replace(observed, unrouted=""), progress
        ),
    )


def take_a_pod_too_many(patch):
    of = Budget.of

    def wider(*args, **options):
        budget = of(*args, **options)
        return replace(budget, step=budget.step + 1)

    patch.setattr("reconciler.rollout.attempt.Budget.of", wider)


def lower_the_partition_before_the_drain(patch):
    def hasty(progress, workload, size, drained):
        return target_of(progress, workload, size, {each.pod for each in workload.instances})

    patch.setattr("tests.support.in_place_world.target_of", hasty)


def leave_the_new_template_between_steps(patch):
    def update(self, workload, instances, target):
        return stateful_set.Update(target.candidate or target.revision, target.size)

    for kind in (DaemonSetWorld.kind, StatefulSetWorld.kind):
        patch.setattr(type(kind), "update", update)


@pytest.mark.parametrize(
    ("sabotage", "kind"),
    [
        (start_before_the_router_follows, "StatefulSet"),
        (take_a_pod_too_many, "DaemonSet"),
        (lower_the_partition_before_the_drain, "StatefulSet"),
        (leave_the_new_template_between_steps, "DaemonSet"),
    ],
)
@pytest.mark.slow
def test_a_step_out_of_order_is_caught(sabotage, kind, monkeypatch):
    sabotage(monkeypatch)
    with pytest.raises(BrokenPromise):
        for seed in range(HISTORIES):
            try:
                live_through(seed, kind)
            except BrokenPromise:
                raise
            except AssertionError:
                continue  # it went wrong, but not in a way that the promises forbid
