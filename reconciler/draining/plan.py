"""What one reconcile does about the pods of one revision that are leaving."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler.draining.activity import Activity
from reconciler.draining.groups import next_group_moves, surplus_groups
from reconciler.draining.shrinking import SetMember, next_moves, surplus
from reconciler.draining.waiting import (
    Drained,
    Draining,
    DrainLimits,
    Leaving,
    drain,
    needs_draining,
)

_NOTICED_AFTER = 1.0  # seconds, in which a ReplicaSet is taken to see a pod's deletion cost


@dataclass(frozen=True)
class DrainPod:
    """One that is neither terminating nor finished."""

    name: str
    ready: bool = True
    node: str = ""
    has_slice: bool = False  # one of ours, which its deletion would not take it out of
    withdrawn_at: float | None = None
    unlisted_at: float | None = None
    drained_at: float | None = None
    activity: Activity | None = None  # None until it has been looked at
    ordinal: int | None = None  # of the group that it stands for


@dataclass(frozen=True)
class DrainPlan:
    replicas: int
    withdraw: tuple[str, ...] = ()
    restore: tuple[str, ...] = ()
    mark_drained: tuple[str, ...] = ()
    to_read: tuple[str, ...] = ()
    waits: Mapping[str, Draining] = field(default_factory=dict)
    cut_off: Mapping[str, int] = field(default_factory=dict)


def plan(
    pods: Sequence[DrainPod], replicas: int, wanted: int, limits: DrainLimits, now: float
) -> DrainPlan:
    """`replicas` is what the workload has now."""
    outcomes = {x.name: _outcome(x, limits, now) for x in pods if x.withdrawn_at is not None}
    members = [_member(each, outcomes.get(each.name), limits, now) for each in pods]
    are_groups = any(each.ordinal is not None for each in pods)
    moves_of, surplus_of = (
        (next_group_moves, surplus_groups) if are_groups else (next_moves, surplus)
    )
    moves = moves_of(members, replicas, wanted)
    leaving = {name: each for name, each in outcomes.items() if name not in moves.restore}
    waits = {name: each for name, each in leaving.items() if isinstance(each, Draining)}
    done = {name: each for name, each in leaving.items() if isinstance(each, Drained)}
    unmarked = (x.name for x in pods if x.name in done and x.drained_at is None)
    found = DrainPlan(moves.replicas, moves.withdraw, moves.restore, waits=waits)
    return replace(
        found,
        mark_drained=tuple(unmarked) if waits else (),
        to_read=(*leaving, *(each.name for each in surplus_of(members, wanted))),
        cut_off={name: each.cut_off for name, each in done.items() if each.cut_off},
    )


def plan_replacement(
    pods: Sequence[DrainPod], leaving: Collection[str], limits: DrainLimits, now: float
) -> DrainPlan:
    """For a workload that runs in place, where the rollout has chosen the pods."""
    chosen = [each for each in pods if each.name in leaving]
    outcomes: dict[str, Drained | Draining] = {}
    withdraw = []
    for pod in chosen:
        if pod.withdrawn_at is not None:
            outcomes[pod.name] = _outcome(pod, limits, now)
        elif (needs := _member(pod, None, limits, now).needs_draining) is not False:
            outcomes[pod.name] = Draining("it is still an endpoint")
            withdraw += [pod.name] if needs else []
    done = {name: each for name, each in outcomes.items() if isinstance(each, Drained)}
    return DrainPlan(
        len(pods),
        withdraw=tuple(withdraw),
        restore=tuple(x.name for x in pods if x.withdrawn_at is not None and x not in chosen),
        mark_drained=tuple(x.name for x in chosen if x.name in done and x.drained_at is None),
        to_read=tuple(each.name for each in chosen),
        waits={name: each for name, each in outcomes.items() if isinstance(each, Draining)},
        cut_off={name: each.cut_off for name, each in done.items() if each.cut_off},
    )


def _outcome(pod: DrainPod, limits: DrainLimits, now: float) -> Drained | Draining:
    assert pod.withdrawn_at is not None
    if pod.drained_at is not None:
        return Drained()
    if pod.activity is None:
        return Draining("its requests are being counted")
    if pod.has_slice or now - pod.withdrawn_at < _NOTICED_AFTER / 2:
        return Draining("it is still an endpoint")
    return drain(Leaving(pod.activity, pod.ready, pod.withdrawn_at, pod.unlisted_at), limits, now)


def _member(
    pod: DrainPod, outcome: Drained | Draining | None, limits: DrainLimits, now: float
) -> SetMember:
    needs = None
    if pod.activity:
        needs = pod.has_slice or needs_draining(pod.activity, pod.ready, limits)
    return SetMember(
        pod.name,
        pod.ready,
        pod.node,
        needs_draining=needs,
        withdrawn=outcome is not None,
        drained=isinstance(outcome, Drained),
        first_to_go=pod.drained_at is not None and now - pod.drained_at >= _NOTICED_AFTER,
        ordinal=pod.ordinal,
    )
