"""Times each step of a rollout against `progressDeadline`.

A fixed deadline would fail a good revision after an outage of the controller, and would never fail
one whose pods are briefly ready between crashes. So the timer adds up only the time that the
controller has watched go by without progress. It starts again when a new step begins or a new pod
becomes ready. At a gate, times with unready pods add up until the pods have stayed ready for a
whole deadline. `attempt.py` says when the timer runs, and `starts.py` which time goes to a slow
start instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler.rollout.room import Turn
from reconciler.rollout.starts import Start, StartTimer

TICK = 5.0  # a running timer is read at least this often
_LONGEST_TICK = 3 * TICK  # anything longer is a gap in which nobody was watching
_STORED_EVERY = 10.0
# Outside a step, briefer trouble, such as a restart, is not worth a commit.
REPORT_TROUBLE_AFTER = 30.0


@dataclass(frozen=True)
class ProgressTimer:
    elapsed: float = 0
    read_at: float | None = None  # None while stopped, and so after a restart of the controller
    # A step begins when more pods of a revision are asked for than ever before.
    most: Mapping[str, int] = field(default_factory=dict)
    trouble: str = ""  # as it is reported for this step
    reported_reasons: tuple[
        str, ...
    ] = ()  # the reasons that it has had, and "" once it has cleared
    at_gate: bool = False  # the stage was reached once, so this times relapses
    well_since: float | None = None
    size: int = 0  # the service's, which `most` was counted at
    starved: bool = False  # the revision had pods, and none of them was ready
    newest: float = 0  # when the youngest pod that has been seen ready was made
    writes_rejected: bool = False  # the cluster was not taking our writes
    starting: StartTimer = field(default_factory=StartTimer)
    turn: Turn | None = None  # the step lacks room
    placed: int = 0  # the most pods that have had a node while it did

    def with_writes_rejected(self, writes_rejected: bool) -> "ProgressTimer":
        """Once the cluster takes writes again, the step has its whole deadline."""
        if self.writes_rejected and not writes_rejected:
            return replace(self, elapsed=0, read_at=None, trouble="", writes_rejected=False)
        return replace(self, writes_rejected=writes_rejected)

    def with_newest_pod(self, newest: float) -> "ProgressTimer":
        """A new pod that turns ready is progress, so evictions do not add up as crashes do."""
        if newest <= self.newest:
            return self
        timed = replace(self, elapsed=0, trouble="", reported_reasons=()) if self.newest else self
        return replace(timed, newest=newest, starting=replace(self.starting, used={}))

    def with_turn(self, turn: Turn | None, placed: int) -> "ProgressTimer":
        """A pod that has had to wait for room, or to give it up, gets a whole deadline to start."""
        if not (turn or self.turn):
            return self
        gives_up, gave_up = (x is not None and x.gives_up == "spare" for x in (turn, self.turn))
        timer = replace(self, turn=turn, placed=placed if gives_up else max(placed, self.placed))
        if self.turn and (placed > self.placed or (gives_up and not gave_up)):
            return replace(timer, elapsed=0, starting=StartTimer())
        return timer

    def read(
        self,
        now: float,
        deadline: float,
        *,
        running: bool,
        pods: Mapping[str, int],
        size: int,
        starved: bool,
        starts: Sequence[Start] = (),
        ready: int = 0,
    ) -> "ProgressTimer":
        """Neither a resize nor more pods that do not start is a new step."""
        read_at = now if running else None
        lasting = min(REPORT_TROUBLE_AFTER, deadline)
        most = self.most if self.size in (0, size) else pods
        more = {name: count for name, count in pods.items() if count > most.get(name, 0)}
        seen = replace(self, most={**most, **more}, size=size, starved=starved)
        if more and not (starved and self.starved):
            seen = replace(seen, starting=StartTimer().read(0, starts, ready, lasting))
            return replace(
                seen, elapsed=0, read_at=read_at, trouble="", reported_reasons=(), well_since=None
            )
        passed = 0 if self.read_at is None else min(max(0, now - self.read_at), _LONGEST_TICK)
        starting = self.starting.read(passed, starts, ready, lasting)
        elapsed = min(deadline, self.elapsed + (0 if self.starting.running else passed))
        return replace(seen, elapsed=elapsed, read_at=read_at, well_since=None, starting=starting)

    def arrived(self, now: float, deadline: float) -> "ProgressTimer":
        """Relapses add up, or a pod that is ready between crashes would never fail."""
        well_since = now if self.well_since is None else self.well_since
        if not (self.at_gate and self.elapsed) or now - well_since >= deadline:
            return ProgressTimer(newest=self.newest)
        well = replace(
            self, well_since=well_since, starting=replace(self.starting, running=(), note="")
        )
        return replace(well, read_at=None, trouble="", reported_reasons=())

    def rounded(self, deadline: float) -> "ProgressTimer":
        """As it is stored, which is coarse so that waiting causes few writes."""
        elapsed = self.elapsed - (self.elapsed % _STORED_EVERY if self.elapsed < deadline else 0)
        starting = self.starting.rounded(_STORED_EVERY)
        return replace(self, elapsed=elapsed, read_at=None, starting=starting)

    def with_lasting_trouble(self, trouble: str, deadline: float) -> "ProgressTimer":
        lasting = self.elapsed >= min(REPORT_TROUBLE_AFTER, deadline)
        return replace(self, trouble=trouble) if lasting and not self.trouble else self

    def with_new_trouble(self, reason: str, trouble: str) -> "ProgressTimer":
        """At once, but each reason only once: a kubelet goes back and forth between them."""
        is_new = reason not in self.reported_reasons if self.trouble else bool(reason)
        if not is_new:
            return self
        reported_reasons = (*dict.fromkeys([*self.reported_reasons, reason]),)
        return replace(self, trouble=trouble if reason else "", reported_reasons=reported_reasons)
