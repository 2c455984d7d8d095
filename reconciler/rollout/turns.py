"""Lets services that share spare room take turns, so that none fails for the wait.

The scheduler and the quota hand out the room. This only decides whether a step that got none is
waiting for another service, in which case its deadline does not run, and whether it must make way.

- It waits for a service that holds what it lacks and will move on, even if only after an approval.
- Services that each hold part of what they need are ranked by when they began to lack it. The later
  ones give up their surge until the first has its pods, and the first one's deadline runs.
- A rollback goes first, and so does a service that has given up an old pod to make room. Others
  take their pending pods back meanwhile, since the scheduler might prefer those.

Each wait is for a service that is not blocked, or for one of a lower rank, so none is mutual.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from reconciler.rollout.budget import pods_for
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Gate, Phase, Progress, Report
from reconciler.rollout.room import GivenUp, RoomUse, Turn
from reconciler.rollout.shortage import Shortage, is_extended, shortage_in
from reconciler.rollout.step import Goal, Move, Scale, Wait
from reconciler.spec.resolved import Service


def lacks_room(progress: Progress, observed: Observed) -> bool:
    """Only then does `take_turn` need to know of every other service's use."""
    troubles = (pods.trouble for pods in observed.revisions.values())
    return bool(progress.timer.turn) or any(map(shortage_in, filter(None, troubles)))


def room_use(
    service: Service, progress: Progress, observed: Observed, scale: Scale | None = None
) -> RoomUse:
    """As it is once `scale` is carried out."""
    if scale:
        pods = observed[scale.revision]
        leaving = pods.draining + max(0, pods.placed - scale.replicas)
        pods = replace(pods, wanted=scale.replicas, draining=leaving)
        observed = observed.with_pods(scale.revision, pods)
    every, report, turn = observed.revisions.values(), progress.report, progress.timer.turn
    placed = sum(pods.placed for pods in every)
    # Pods count from when they are asked for, or the room would seem free between two steps.
    is_denied = turn or any(pods.unschedulable or pods.refused for pods in every)
    taken = placed + sum(pods.placed_in_part for pods in every)
    is_surging = (taken if is_denied else observed.wanted) > service.replicas
    if report.phase == Phase.ROLLING_BACK:
        target = progress.stable if progress.failure else progress.revision
        is_short = observed[target].placed < service.replicas
    else:
        is_moving = report.phase == Phase.PROGRESSING or report.gate == Gate.TURN
        lends = service.policy.strategy != "availability" and progress.under_way and progress.stage
        is_short = bool(is_moving and lends) and placed < service.replicas
    # Others make way only while that can soon be of use, or one service could stop them all.
    is_overdue = progress.timer.elapsed >= service.policy.progress_deadline
    is_held_up = is_overdue or (turn and turn.holder_rests) or any(pods.stuck for pods in every)
    footprints = [x for each in observed.footprints.values() for x in each.values()]
    selectors = [each.node_selector.items() for each in footprints]
    return RoomUse(
        str(service.key),
        uses=tuple(sorted({name for each in footprints for name in each.requests})),
        node_selector=dict(x for each in selectors for x in each if all(x in y for y in selectors)),
        holds=_frees_room(observed) or (is_surging and report.phase != Phase.HEALTHY),
        goes_first=is_short and not is_held_up,
        turn=turn,
    )


def with_turn(report: Report, turn: Turn) -> Report:
    """Any other gate stays. A rollback that a person must clear the way for says so."""
    if report.phase == Phase.ROLLING_BACK:
        return replace(report, gate=Gate.BLOCKED if turn.holder_rests else Gate.TURN)
    if report.phase == Phase.PROGRESSING:
        return replace(report, phase=Phase.WAITING, gate=Gate.TURN)
    return report


@dataclass(frozen=True)
class Step:
    """A goal, with all that decides whether it is this service's turn to go there."""

    service: Service
    progress: Progress
    observed: Observed
    goal: Goal
    move_towards: Callable[[Goal], Move | None]

    def take_turn(self, now: float) -> tuple[Move | None, Turn | None]:
        """The next move, which is towards fewer pods while it makes way for another service."""
        before = self.progress.timer.turn
        if not (turn := self._lack(now)):
            return self._move(""), None
        gave_up: GivenUp = before.gives_up if before and self._may_shrink() else ""
        if (move := self._move(gave_up)) is None:
            return None, None
        is_well = self._placed_pods_are_well()
        is_blocked = is_well and _waits_for_pods(move) and not _frees_room(self.observed)
        turn = self._behind_others(replace(turn, is_blocked=is_blocked))
        if turn.holder and (is_blocked or (is_well and turn.gives_up)):
            turn = replace(turn, waits=True)
        return move if turn.gives_up == gave_up else self._move(turn.gives_up), turn

    def _lack(self, now: float) -> Turn | None:
        timer, observed = self.progress.timer, self.observed
        short = [name for name, x in self.goal.shares.items() if observed[name].placed < x.pods]
        if not short or timer.elapsed >= self.service.policy.progress_deadline:
            return None
        before = timer.turn
        since = before.since if before else now
        pending = [pods for name in short if (pods := observed[name]).placed < pods.wanted]
        shortages = (shortage_in(pods.trouble) for pods in pending)
        if (found := next(filter(None, shortages), Shortage(()))).resources:
            return Turn(found.resources, found.in_quota, since)
        if any(pods.unschedulable or pods.refused for pods in pending):
            return None
        if before and (before.gives_up or pending):
            return Turn(before.lacks, before.in_quota, since)
        # Its next pods would take the room that a rollback is waiting for. Nearly every rollout
        # uses CPU and memory, mostly on other nodes, so none is held for those in advance.
        firsts = [x for x in observed.others if x.goes_first] if self._may_shrink() else []
        for other in firsts:
            if other.turn:
                in_quota = other.turn.in_quota
                lacks = tuple(x for x in other.turn.lacks if in_quota or is_extended(x))
                turn = Turn(lacks, in_quota, since)
                if self._use(None).competes_with(replace(other, turn=turn)):
                    return turn
        return None

    def _behind_others(self, turn: Turn) -> Turn:
        own, others, before = self._use(turn), self.observed.others, self.progress.timer.turn
        last = before.holder if before else ""
        rivals = [x for x in others if x.competes_with(own)]

        def behind(candidates: Iterable[RoomUse], gives_up: GivenUp = "") -> Turn | None:
            # The same one for as long as that is true, since a new name is a commit.
            x = min(candidates, key=lambda x: (x.rests, x.service != last, x.rank), default=None)
            if x is None:
                return None
            return replace(turn, holder=x.service, holder_rests=x.rests, gives_up=gives_up)

        if self._may_shrink():
            firsts = (x for x in rivals if x.goes_first and not own.goes_first)
            if found := behind(self._owed(own), "spare") or behind(firsts, "pending"):
                return found
        moving = _moving(others)
        holders = (x for x in rivals if x.holds and (x.service in moving or x.rank < own.rank))
        return behind(holders) or turn

    def _owed(self, own: RoomUse) -> list[RoomUse]:
        """Those that it gives up its surge for, until they have their pods."""
        others, before = self.observed.others, self.progress.timer.turn
        earlier = [x for x in others if x.turn and x.rank < own.rank]
        last = before.holder if before and before.gives_up == "spare" else ""
        if (owed := [x for x in earlier if x.service == last]) or not (
            own.is_blocked and own.holds
        ):
            return owed
        # Room that another is about to free may be enough for both.
        served = _moving([x for x in others if x.is_blocked or not x.rests])
        return [
            x for x in earlier if x.is_blocked and x.service not in served and own.competes_with(x)
        ]

    def _use(self, turn: Turn | None) -> RoomUse:
        progress = replace(self.progress, timer=replace(self.progress.timer, turn=turn))
        return room_use(self.service, progress, self.observed)

    def _may_shrink(self) -> list[str]:
        """The revisions that have pods still to come, and can do without them for now."""
        progress = self.progress
        if self.observed.in_place:  # Kubernetes makes each missing pod, whatever we ask
            return []
        if progress.report.phase == Phase.ROLLING_BACK:
            names = list(self.goal.shares)
        elif progress.is_staged and progress.reached_at is None:
            names = [name for name in self.goal.shares if name != progress.stable]
        else:
            return []
        is_short = any(self.observed[name].placed < self.goal[name].pods for name in names)
        return names if is_short else []

    def _move(self, gives_up: GivenUp) -> Move | None:
        goal, progress = self.goal, self.progress
        if not gives_up:
            return self.move_towards(goal)
        shares = dict(goal.shares)
        for name in self._may_shrink():
            most = self.observed[name].placed
            if gives_up == "spare":
                needed = pods_for(progress.weights.get(name, 0), self.service.replicas)
                most = min(most, max(needed, name == progress.header_mirror.canary))
            shares[name] = shares[name]._replace(pods=min(shares[name].pods, most))
        move = self.move_towards(replace(goal, shares=shares))
        is_done = move is None or _waits_for_pods(move)
        return Wait("pods", "it asks for no more pods for now") if is_done else move

    def _placed_pods_are_well(self) -> bool:
        """Pods that have a node answer for themselves: if they do not start, the deadline runs."""
        awaited = [self.observed[name] for name in self.goal.awaited]
        if self.observed.unrouted and any(pods.placed for pods in awaited):
            return False
        return all(pods.routable >= pods.placed for pods in awaited)


def _waits_for_pods(move: Move) -> bool:
    return isinstance(move, Wait) and move.on == "pods"


def _frees_room(observed: Observed) -> bool:
    return any(
        pods.draining or pods.terminating > pods.stuck or pods.live - pods.unplaced > pods.wanted
        for pods in observed.revisions.values()
    )


def _moving(uses: Sequence[RoomUse]) -> set[str]:
    """Those that are not blocked, or that wait for a holder that is, in the end, not blocked."""
    found = {x.service for x in uses if not x.is_blocked}
    holders = [x for x in uses if x.holds and not x.is_blocked]
    blocked = [x for x in uses if x.is_blocked]
    while holders and blocked:
        waiting = [x for x in blocked if any(each.competes_with(x) for each in holders)]
        found |= {x.service for x in waiting}
        holders = [x for x in waiting if x.holds]
        blocked = [x for x in blocked if x.service not in found]
    return found
