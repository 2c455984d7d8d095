"""Services that share spare GPUs take turns, in simulated clusters."""

from itertools import groupby
from random import Random

import pytest

from reconciler.rollout.decide import decide
from reconciler.rollout.intent import Intent
from reconciler.rollout.observed import Observed, Pods
from reconciler.rollout.ratio import Ratio
from reconciler.rollout.room import RoomUse, Turn
from reconciler.rollout.simulation import settled
from reconciler.rollout.step import Scale
from reconciler.spec.controls import Approval, Order
from tests.support.services import V1, V2, service
from tests.support.shared_room import GPU, NO_GPU, SharedRoom, footprint

SEEDS = pytest.mark.parametrize("seed", range(4))
# These need their whole surge at once, so they cannot go on with a part of it.
BLUE_GREEN = {"surge": 2, "stages": [{"replicas": 2, "traffic": 0, "pause": "200s"}]}
PREVIEW = {"surge": 1, "stages": [{"replicas": 1, "traffic": 0, "approval": True}]}


def push_all(room):
    for each in room.tenants:
        each.push(revision=V2)


def approve(tenant):
    tenant.tell(approval=Approval(revision=V2, stage=1, commit=tenant.intent.commit))


def abort(tenant):
    tenant.tell(orders={"git": Order(action="abort", revision=V2)})


def at_its_approval(room, tenant):
    tenant.push(revision=V2)
    room.run(lambda: tenant.progress.report.gate == "approval")


def random_tenant(random, room, name, spare):
    """Alone, it would have room enough."""
    gpus = random.randint(1, min(2, spare))
    size, most = random.randint(2, 5), spare // gpus
    together = random.randint(1, min(most, size))
    pause = f"{random.choice([0, 5, 150])}s"
    policy = random.choice(
        [
            {"surge": random.randint(1, 3)},
            {"surge": 1, "strategy": random.choice(["resourceUtil", "recreate"])},
            {"surge": together, "stages": [{"replicas": together, "traffic": 0, "pause": pause}]},
            {"surge": random.randint(1, 2), "stages": [{"traffic": 50, "pause": pause}]},
        ]
    )
    tenant = room.add(name, size, gpus, **policy)
    tenant.longest_drain = random.choice([0, 0, 20, 120])
    tenant.loads[V2] = random.choice([0, 0, 40])
    return tenant


def live_through(seed):
    random = Random(seed)
    room = SharedRoom(random, spare := random.randint(1, 4))
    tenants = [random_tenant(random, room, f"s{n}", spare) for n in range(random.randint(2, 4))]
    for tenant in tenants:
        if random.random() < 0.2:
            tenant.broken.add(V2)
        tenant.push(revision=V2)
        if random.random() < 0.4:
            room.run_for(random.uniform(0, 60))
            random.choice(tenants).restart(downtime=random.uniform(0, 5))
    assert room.run_to_the_end() == ["RolledBack" if x.broken else "Healthy" for x in tenants]
    assert not any(report.gate == "blocked" for x in tenants for report, _ in x.reports)
    return any(report.gate == "turn" for x in tenants for report, _ in x.reports)


@pytest.mark.parametrize("first", range(0, 80, 40))
@pytest.mark.slow
def test_only_broken_revisions_fail_however_the_room_is_shared(first):
    waited = 0
    for seed in range(first, first + 40):
        try:
            waited += live_through(seed)
        except AssertionError as error:
            raise AssertionError(f"history {seed}") from error
    assert waited > 20


@SEEDS
def test_a_holder_at_an_approval_keeps_the_others_waiting_under_its_name(seed):
    room = SharedRoom(Random(seed), spare=1)
    holder, *others = room.add("holder", **PREVIEW), room.add("b"), room.add("c")
    at_its_approval(room, holder)
    for each in others:
        each.push(revision=V2)
    room.run_for(100)
    reports = [len(each.reports) for each in others]
    room.run_for(1000)
    for each in others:
        assert (each.phase, each.progress.report.gate, each.awaits) == ("Waiting", "turn", "holder")
        assert each.tick().converged
    assert [len(each.reports) for each in others] == reports
    approve(holder)
    assert room.run_to_the_end() == ["Healthy"] * 3


@SEEDS
def test_two_that_lack_room_and_hold_none_fail_at_their_deadline(seed):
    room = SharedRoom(Random(seed), spare=0)
    tenants = room.add("a"), room.add("b")
    push_all(room)
    start = room.now
    assert room.run_to_the_end() == ["RolledBack"] * 2
    for each in tenants:
        assert 90 <= each.failed_at - start < 120
        assert GPU in each.progress.failure
        assert "resourceUtil" in each.progress.failure


@SEEDS
def test_the_deadline_runs_once_the_holder_has_ended_and_there_is_still_no_room(seed):
    room = SharedRoom(Random(seed), spare=1)
    holder, big = room.add("holder", **PREVIEW), room.add("big", gpus=2)
    at_its_approval(room, holder)
    big.push(revision=V2)
    room.run_for(500)
    assert big.awaits == "holder"
    approve(holder)
    room.run(lambda: holder.phase == "Healthy")
    ended = room.now
    assert room.run_to_the_end() == ["Healthy", "RolledBack"]
    assert 60 < big.failed_at - ended < 100


@SEEDS
def test_of_two_that_each_hold_half_of_what_both_need_the_later_gives_way(seed):
    room = SharedRoom(Random(seed), spare=0)
    first, later = room.add("z", **BLUE_GREEN), room.add("a", **BLUE_GREEN)
    first.start_with_a_new_pod()
    later.start_with_a_new_pod()
    later.now += 20
    push_all(room)
    room.run(lambda: first.ready(V2) == 2)
    assert later.ready(V2) == 0
    assert first.ready(V1) == later.ready(V1) == 2
    assert room.run_to_the_end() == ["Healthy"] * 2


def test_two_that_each_hold_half_do_not_wait_for_a_third_ones_approval():
    room = SharedRoom(Random(0), spare=1)
    at_its_approval(room, room.add("resting", **PREVIEW))
    halves = room.add("a", **BLUE_GREEN), room.add("b", **BLUE_GREEN)
    for each in halves:
        each.start_with_a_new_pod()
        each.push(revision=V2)
    room.run(lambda: all(each.progress.stable == V2 for each in halves), most=3000)


@SEEDS
def test_a_pod_that_does_not_start_fails_though_the_next_one_waits(seed):
    room = SharedRoom(Random(seed), spare=2)
    holder, broken = room.add("holder", **PREVIEW), room.add("broken", surge=2)
    at_its_approval(room, holder)
    broken.broken.add(V2)
    broken.push(revision=V2)
    room.run_for(150)
    assert broken.phase == "RolledBack"


@SEEDS
def test_a_rollback_gets_the_room_before_any_forward_rollout(seed):
    room = SharedRoom(Random(seed), spare=1)
    back = room.add("back", 4, surge=1, stages=[{"traffic": 75, "approval": True}])
    forward = room.add("b", 8, surge=1), room.add("c", 8, surge=1)
    at_its_approval(room, back)
    for each in forward:
        each.push(revision=V2)
    room.run(lambda: any(each.ready(V2) for each in forward))
    abort(back)
    room.run(lambda: back.ready(V1) == 2)
    started = sum(each.ready(V2) for each in forward)
    room.run(lambda: back.ready(V1) == 4)
    assert started == sum(each.ready(V2) for each in forward) <= 2
    assert room.run_to_the_end() == ["RolledBack", "Healthy", "Healthy"]


def test_a_rollback_behind_an_approval_is_blocked_and_names_the_holder():
    room = SharedRoom(Random(0), spare=1)
    back = room.add("back", surge=1, stages=[{"traffic": 50, "approval": True}])
    holder = room.add("holder", **PREVIEW)
    at_its_approval(room, back)
    at_its_approval(room, holder)
    abort(back)
    room.run_for(300)
    assert (back.phase, back.progress.report.gate, back.awaits) == (
        "RollingBack",
        "blocked",
        "holder",
    )
    approve(holder)
    assert room.run_to_the_end() == ["RolledBack", "Healthy"]


def test_a_rollback_that_waits_for_a_person_stops_no_other_rollout():
    room = SharedRoom(Random(0), spare=2)
    back = room.add("back", gpus=2, surge=1, stages=[{"traffic": 50, "approval": True}])
    holder, small = room.add("holder", **PREVIEW), room.add("small", surge=1)
    at_its_approval(room, back)
    at_its_approval(room, holder)
    abort(back)
    room.run_for(30)
    small.push(revision=V2)
    room.run(lambda: small.progress.stable == V2, most=2000)
    assert back.phase == "RollingBack"


@SEEDS
def test_a_pending_pod_does_not_take_the_gpu_that_a_service_gave_up_for_itself(seed):
    room = SharedRoom(Random(seed), spare=0)
    lender, other = room.add("lender", 3, strategy="resourceUtil"), room.add("other", **PREVIEW)
    lender.longest_drain = 20
    lender.lag = other.lag = 0.2
    other.push(revision=V2)
    room.run_for(20)
    lender.push(revision=V2)
    assert room.run_to_the_end() == ["Healthy", "RolledBack"]
    gates = [gate for gate, _ in groupby(report.gate for report, _ in other.reports)]
    assert 1 <= gates.count("turn") <= 3  # once for each of the lender's pods


@pytest.mark.parametrize(
    ("holder", "turn", "competes"),
    [
        (RoomUse("other/a", (GPU,)), Turn((GPU,), False, 0), True),
        (RoomUse("other/a", ("cpu",)), Turn((GPU,), False, 0), False),
        (RoomUse("other/a", ("cpu",)), Turn(("cpu", GPU), False, 0), True),
        (RoomUse("other/a"), Turn(("pods",), False, 0), True),
        (RoomUse("other/a", (GPU,), {"gpu": "a100"}), Turn((GPU,), False, 0), False),
        (RoomUse("other/a", (GPU,), {"zone": "b"}), Turn((GPU,), False, 0), True),
        (RoomUse("other/a", (GPU,)), Turn((GPU,), True, 0), False),
        (RoomUse("shop/a", (GPU,), {"gpu": "a100"}), Turn((GPU,), True, 0), True),
        (RoomUse("shop/a", ("cpu",)), Turn((GPU,), True, 0), False),
        (RoomUse("shop/a"), Turn(("limits.cpu",), True, 0), True),
    ],
)
def test_only_room_of_the_kind_that_is_lacking_is_waited_for(holder, turn, competes):
    assert holder.competes_with(RoomUse("shop/b", (), {"gpu": "h100"}, turn=turn)) == competes


def test_a_replica_with_nodes_for_only_some_of_its_pods_is_given_up_whole():
    roles = {"prefill": Pods(1, 1, 1, 1), "decode": Pods(2, 2, 1, 1, unplaced=1, trouble=NO_GPU)}
    half = Ratio({"prefill": 2, "decode": 4}, 2).folded(roles, 1)
    footprints = {V2: {"": footprint({GPU: 1})}}
    intent = Intent(service(V2, 2, surge=1), "c0ffee0")

    def decided(since):
        other = RoomUse("shop/a", (GPU,), holds=True, turn=Turn((GPU,), False, since, True))
        observed = Observed(
            {V1: Pods(2, 2, 2, 2), V2: half}, footprints=footprints, others=(other,)
        )
        progress = decide(intent, settled(V1), Observed({V1: Pods(2, 2, 2, 2)}), 100).progress
        return decide(intent, progress, observed, 100)

    assert decided(since=50).scale == Scale(V2, 0)
    first = decided(since=150)
    assert (first.scale, first.progress.report.phase) == (None, "Progressing")
