"""Finds the next safe move towards a goal: resize one revision, shift traffic, or wait.

A `Goal` says how many pods and how much traffic each revision should end up with. Going there at
once would exceed the pod budget, or send requests to pods that are not ready. So each call returns
one move, and a step usually takes these:

    grow new -> wait ready -> move traffic -> wait for the router -> shrink old -> wait until gone

That order is not stored. Each move has a condition under which it is safe: pods are added only
within the budget, a revision gets only the traffic that its ready pods can carry, and ready pods go
only once the routers have stopped needing them. The same rules therefore recover from a crash, an
eviction, a resize or a new goal in the middle of a step.

Unready pods go first where the workload lets us choose. A LeaderWorkerSet always removes its
highest index, so an unready replica may lie beneath ready ones, as one of `Pods.gaps`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from reconciler.core.names import is_baseline
from reconciler.core.text import counted
from reconciler.rollout.budget import Budget, pods_for, traffic_for
from reconciler.rollout.observed import Observed, Pods
from reconciler.rollout.progress import Replacement
from reconciler.spec.policy import NodeLabels

Weights = Mapping[str, int]  # percent by revision, with no zeros


class Share(NamedTuple):
    pods: int = 0
    traffic: int = 0


STUCK = "stuck in Terminating"
BLOCKED_BY_A_GAP = "cannot shrink, as it would lose the ready groups above an unready one"


@dataclass(frozen=True)
class Goal:
    """The first revision gets room first, and must be ready. Unlisted ones scale to zero."""

    shares: Mapping[str, Share]
    urgent: bool = False  # move traffic pod by pod, not step by step
    emergency: bool = False  # give up capacity: all traffic moves at once, and then all pods
    stable: str = ""  # it may take any traffic from a baseline that is leaving
    nodes: NodeLabels = ()  # in place, the leader also gets every node with these

    def __getitem__(self, revision: str) -> Share:
        return self.shares.get(revision, Share())

    @property
    def leader(self) -> str:
        return next(iter(self.shares))

    @property
    def awaited(self) -> list[str]:
        """Those that must be ready even with no traffic: the leader, and a baseline's canary."""
        return list(self.shares)[: 2 if is_baseline(self.leader) else 1]


@dataclass(frozen=True)
class Scale:
    revision: str
    replicas: int


@dataclass(frozen=True)
class Shift:
    weights: Weights


@dataclass(frozen=True)
class Replace:
    replacement: Replacement | None


@dataclass(frozen=True)
class Wait:
    on: Literal["pods", "router", "termination", "stuck", "write"]
    reason: str


Move = Scale | Shift | Replace | Wait


def next_move(goal: Goal, budget: Budget, observed: Observed, weights: Weights) -> Move | None:
    """None means that the goal is reached."""
    capacity = _capacity(goal, budget, observed)
    load_bearers = max(budget.least_ready, min(capacity, observed.serving))
    move = (
        _emergency(goal, budget, observed, weights)
        or _remove_unready(goal, budget, observed, weights)
        or _grow(_goal_for_current_traffic(goal, budget, observed, weights), budget, observed)
        or _shift(goal, budget, load_bearers, observed, weights)
    )
    if move is None:
        move = _remove_ready(goal, capacity, observed, weights)
        move = move or _remove_above_a_gap(goal, budget, observed, weights)
        if isinstance(move, Scale) and observed.unrouted:
            return Wait("router", observed.unrouted)
    return move or _wait(goal, observed, weights)


def _emergency(goal: Goal, budget: Budget, observed: Observed, weights: Weights) -> Move | None:
    leader = goal.leader
    if not (goal.emergency and observed[leader].routable):
        return None
    if weights != {leader: 100}:
        return Shift({leader: 100})
    for name, pods in observed.revisions.items():
        if name != leader and pods.wanted and pods.caught_up:
            if observed.unrouted:
                return _grow(goal, budget, observed) or Wait("router", observed.unrouted)
            return Scale(name, 0)
    return None


def _missing(goal: Goal, observed: Observed) -> int:
    """Pods still to add. None count while earlier ones are unready: more would not help."""
    short = [name for name, share in goal.shares.items() if observed[name].wanted < share.pods]
    if any(observed[name].serving < observed[name].wanted for name in short):
        return 0
    return sum(goal[name].pods - observed[name].wanted for name in short)


def _capacity(goal: Goal, budget: Budget, observed: Observed) -> int:
    """How many ready pods must stay. Without a surge, room is made by giving up one step."""
    if budget.strategy == "recreate" and any(pods.wanted for pods in observed.besides(goal.leader)):
        return 0
    if budget.most_pods <= observed.wanted == observed.occupied:
        return max(budget.least_ready, budget.size - _missing(goal, observed))
    return budget.size


def _remove_unready(
    goal: Goal, budget: Budget, observed: Observed, weights: Weights
) -> Scale | None:
    # Pods that traffic is waiting for may yet recover, so they go only to make useful room.
    room_is_needed = _missing(goal, observed) and (
        goal.urgent or observed.wanted >= budget.most_pods
    )
    for name, pods in observed.revisions.items():
        awaited = 0 if room_is_needed else pods_for(weights.get(name, 0), budget.size)
        keep = max(goal[name].pods, pods.size_with(pods.serving), awaited)
        if keep < pods.wanted:  # but not those that it would be given again at once
            shrunk = observed.with_pods(name, replace(pods, wanted=keep))
            keep = max(keep, _goal_for_current_traffic(goal, budget, shrunk, weights)[name].pods)
        if keep < pods.wanted and pods.caught_up:
            return Scale(name, keep)
    return None


def _remove_ready(goal: Goal, capacity: int, observed: Observed, weights: Weights) -> Scale | None:
    spare = max(0, observed.serving - capacity)
    for name in reversed(_by_priority(goal, observed, weights)):
        pods = observed[name]
        keep = max(goal[name].pods, pods_for(weights.get(name, 0), capacity), pods.serving - spare)
        if keep < pods.serving and pods.caught_up:
            return Scale(name, pods.size_with(keep))
    return None


def _remove_above_a_gap(
    goal: Goal, budget: Budget, observed: Observed, weights: Weights
) -> Move | None:
    """Makes room for one pod where unready ones fill the budget, and only ready ones can go.

    It gives up at most one step of capacity, and no more until that pod is ready.
    """
    revisions = observed.revisions.items()
    blocked = [name for name, pods in revisions if pods.gaps and pods.wanted > goal[name].pods]
    if not (blocked and _missing(goal, observed) and observed.occupied >= budget.most_pods):
        return None
    if any(not x.caught_up or x.draining or x.terminating > x.stuck for _, x in revisions):
        return None
    if any(observed[x].serving < observed[x].wanted for x in goal.awaited if x not in blocked):
        return None
    least = max(1, min(budget.size, observed.serving) - budget.step)
    order = _by_priority(goal, observed, weights)[::-1]
    for name in sorted(order, key=lambda name: name not in blocked):
        keep = observed[name].wanted - (observed.occupied - budget.most_pods + 1)
        left = observed.with_pods(name, replace(observed[name], wanted=max(0, keep)))
        due = _goal_for_current_traffic(goal, budget, left, weights)[name]
        if keep < max(goal[name].pods, due.pods) or left.serving < least:
            continue
        shift = None
        if not any(map(is_baseline, goal.shares)):  # which could not give the extra traffic back
            shift = _shift(goal, budget, left.serving, left, weights)
        if left[name].serving or name not in (shift.weights if shift else weights):
            return shift or Scale(name, keep)
    return Wait("pods", f"{blocked[0]} {BLOCKED_BY_A_GAP}; mend that one, or raise the surge")


def _goal_for_current_traffic(
    goal: Goal, budget: Budget, observed: Observed, weights: Weights
) -> Goal:
    """When the service has just grown, each revision first gets the pods for its own traffic."""
    needs = {name: pods_for(weights.get(name, 0), budget.least_ready) for name in goal.shares}
    leader = observed[goal.leader]
    is_well = needs[goal.leader] <= leader.wanted == leader.serving and leader.wanted
    is_short = any(observed[name].wanted < pods for name, pods in needs.items())
    if goal.urgent or observed.idle or is_well or not is_short:
        return goal
    return Goal({name: Share(pods) for name, pods in needs.items()})


def _grow(goal: Goal, budget: Budget, observed: Observed) -> Scale | None:
    """Draining pods are reused, unless a revision earlier in the goal needs their room."""
    room, is_first = max(0, budget.most_pods - observed.occupied), True
    for name, share in goal.shares.items():
        if budget.strategy == "recreate" and any(pods.occupied for pods in observed.besides(name)):
            continue
        pods = observed[name]
        most = min(share.pods, pods.wanted + room + (pods.draining if is_first else 0))
        if pods.wanted < most and pods.caught_up and not _is_unknown_to_router(name, observed):
            return Scale(name, most)
        is_first &= pods.wanted >= share.pods
    return None


def _is_unknown_to_router(revision: str, observed: Observed) -> bool:
    """A cloud load balancer prepares only for pods that start after it has learnt of them."""
    return observed.named is not None and revision not in observed.named


def _shift(
    goal: Goal, budget: Budget, load_bearers: int, observed: Observed, weights: Weights
) -> Shift | None:
    order = _by_priority(goal, observed, weights)
    shifted = {name: weights.get(name, 0) for name in order}
    for index, name in enumerate(order):
        pods = observed[name]
        # Pods that cannot be placed are not waited for: the room they need comes from this move.
        due = goal.urgent or pods.routable == pods.wanted or pods.unschedulable or pods.refused
        if not due or (budget.size and not pods.routable):
            continue
        if observed.unrouted and not (goal.urgent or weights.get(name)):
            continue  # its first requests wait until the routers can reach it
        # Leftover revisions only take from each other, which rounds them to whole pods.
        donors = order if name in goal.shares else order[index:]
        capable = traffic_for(pods.routable, load_bearers)
        for donor in reversed(donors):
            is_down = goal.urgent and budget.size and not observed[donor].serving
            # Requests that would find no pod at all are better off on too few.
            limit = min(100 if is_down else capable, _ceiling(goal, name, donor))
            if donor != name:
                moved = max(0, min(limit - shifted[name], shifted[donor] - goal[donor].traffic))
                shifted[name] += moved
                shifted[donor] -= moved
    result = {name: weight for name, weight in shifted.items() if weight}
    return Shift(result) if result != weights else None


def _ceiling(goal: Goal, taker: str, donor: str) -> int:
    """A baseline and the stable revision may exchange traffic to match their pod counts."""
    is_leaving = is_baseline(donor) and donor not in goal.shares
    free = taker not in goal.shares or is_baseline(taker) or (is_leaving and taker == goal.stable)
    return 100 if free else goal[taker].traffic


def _by_priority(goal: Goal, observed: Observed, weights: Weights) -> list[str]:
    leftovers = {*observed.revisions, *weights} - goal.shares.keys()
    # A canary that has failed gives up its traffic before its baseline does.
    return [*goal.shares, *sorted(leftovers, key=lambda name: (not is_baseline(name), name))]


def _wait(goal: Goal, observed: Observed, weights: Weights) -> Wait | None:
    for name, pods in observed.revisions.items():
        if not pods.caught_up:
            return Wait("pods", f"{name} has {pods.live} of the {pods.wanted} pods asked for")
    stuck = sum(pods.stuck for pods in observed.revisions.values())
    draining = sum(x.draining + x.terminating for x in observed.revisions.values()) - stuck
    for name, share in goal.shares.items():
        pods, gaining = observed[name], weights.get(name, 0) < share.traffic
        if pods.routable < pods.wanted and (gaining or name in goal.awaited):
            if (draining or observed.variants_drain) and (pods.unschedulable or pods.refused):
                return Wait("termination", f"{name} may need the room of pods that are draining")
            unit = "groups" if pods.awaited_pod else "pods"
            which = pods.awaited_pod and f", and the pod {pods.awaited_pod} is not"
            return Wait(
                "pods", f"{pods.routable} of {pods.wanted} {unit} of {name} are ready{which}"
            )
    for name, share in goal.shares.items():
        needs_pods = observed[name].wanted < share.pods and _is_unknown_to_router(name, observed)
        needs_traffic = observed[name].routable and share.traffic and not weights.get(name)
        if needs_pods or (needs_traffic and observed.unrouted):
            return Wait("router", observed.unrouted or f"the routes do not name {name} yet")
    there = all(
        Share(_size_for(share, observed[name]), weights.get(name, 0)) == share
        for name, share in goal.shares.items()
    )
    if draining:
        return Wait("termination", f"{counted(draining, 'pod')} draining")
    # A pod on a dead node never ends. It uses up budget, but need not hold a finished stage.
    if stuck and not there:
        advice = "mend the node, force the deletion, or raise the surge"
        return Wait(
            "stuck",
            f"the budget is used up by {counted(stuck, 'pod')} {STUCK}: {advice}",
        )
    return None if there else Wait("pods", "too few pods are ready for any to be removed")


def _size_for(share: Share, pods: Pods) -> int:
    """Unready pods beneath ready ones are no surplus: they stay until their room is needed."""
    return min(pods.wanted, share.pods) if pods.gaps else pods.wanted
