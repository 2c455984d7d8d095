"""Makes one move towards a goal, and notices when the goal is overdue.

`step.next_move` knows nothing of time. `Situation.step_towards` adds it: it runs the progress timer
except while pods are terminating, routers are given time or it is another service's turn, and
records the trouble that the cluster reports. The resulting `Attempt` lets its caller choose a phase
and a message, and `reporting` turns it into the `Decision` that the controller applies.
"""

from dataclasses import dataclass, replace

from reconciler.core.text import counted
from reconciler.rollout import goals, in_place
from reconciler.rollout.budget import Budget
from reconciler.rollout.deadline import TICK, ProgressTimer
from reconciler.rollout.emergency import is_emergency
from reconciler.rollout.intent import Intent
from reconciler.rollout.observed import Observed, reason_of
from reconciler.rollout.progress import Gate, Phase, Progress, Report
from reconciler.rollout.stage_routing import awaits_the_router
from reconciler.rollout.starts import Start
from reconciler.rollout.step import Goal, Move, Replace, Scale, Shift, Wait, next_move
from reconciler.rollout.surge_advice import advised_trouble
from reconciler.rollout.turns import Step, with_turn


@dataclass(frozen=True)
class Decision:
    progress: Progress
    scale: Scale | None = None
    detail: str = ""  # what it is doing at this moment
    requeue_after: float | None = None  # seconds, if nothing else wakes it sooner
    converged: bool = False  # nothing will move until a person or another service does


@dataclass(frozen=True)
class Attempt:
    progress: Progress
    move: Move | None
    detail: str = ""
    overdue: bool = False
    requeue_after: float | None = None

    def waits_on(self, *causes: str) -> bool:
        return isinstance(self.move, Wait) and self.move.on in causes

    def reporting(
        self, phase: Phase, message: str, stage: int = 0, stages: int = 0, gate: Gate = Gate.NONE
    ) -> Decision:
        progress, turn = self.progress, self.progress.timer.turn
        waits = turn if turn and turn.waits and not self.overdue else None
        if phase != Phase.HEALTHY:
            notes = (
                waits.note if waits else "",
                progress.timer.starting.note,
                progress.timer.trouble,
            )
            message = "; ".join(filter(None, (message, *notes)))
        report = Report(phase, message, progress.commit, stage, stages, gate)
        scale = self.move if isinstance(self.move, Scale) else None
        converged = self.move is None or self.overdue or self.waits_on("stuck")
        if waits:
            report, converged = with_turn(report, waits), waits.is_blocked and waits.holder_rests
        return Decision(
            replace(progress, report=report), scale, self.detail, self.requeue_after, converged
        )


@dataclass(frozen=True)
class Situation:
    intent: Intent
    observed: Observed
    now: float

    def budget(self, *, back: bool = False) -> Budget:
        return Budget.of(self.intent.service.policy, self.intent.service.replicas, back=back)

    def move_all_to(self, progress: Progress, revision: str, *, back: bool) -> Attempt:
        budget = self.budget(back=back)
        in_emergency = progress.in_emergency or is_emergency(
            revision, budget.size, self.observed, progress.weights
        )
        goal = replace(goals.everything_on(revision, budget.size), emergency=in_emergency)
        attempt = self.step_towards(progress, goal, budget, revision)
        others_remain = progress.weights != {revision: 100} or any(
            pods.wanted for pods in self.observed.besides(revision)
        )
        progress = replace(attempt.progress, in_emergency=in_emergency and others_remain)
        if isinstance(attempt.move, Shift):  # here traffic moves one way only, so it is progress
            progress = replace(progress, timer=ProgressTimer())
        return replace(attempt, progress=progress)

    def step_towards(self, progress: Progress, goal: Goal, budget: Budget, timed: str) -> Attempt:
        def move_towards(goal: Goal) -> Move | None:
            if self.observed.in_place:
                return in_place.next_move(goal, budget, self.observed, progress)
            return next_move(goal, budget, self.observed, progress.weights)

        step = Step(self.intent.service, progress, self.observed, goal, move_towards)
        move, turn = step.take_turn(self.now)
        if move is None and self.observed.refusal:
            move = Wait("write", "a write was refused")
        if move is None and self.observed.unrouted and awaits_the_router(progress):
            move = Wait("router", self.observed.unrouted)
        if move is None and self.observed.variants_drain:
            move = Wait("termination", "the experiment's pods are draining")
        deadline = self.intent.service.policy.progress_deadline
        # At rest a new pod says nothing, and would cost a write.
        timer = progress.timer.with_newest_pod(self.observed[timed].newest * progress.under_way)
        write_rejection = self.observed.write_rejection(timed) if progress.under_way else ""
        timer = timer.with_writes_rejected(bool(write_rejection))
        timer = timer.with_turn(turn, sum(self.observed[x].placed for x in {timed, *goal.awaited}))
        if move is None:
            return Attempt(replace(progress, timer=timer.arrived(self.now, deadline)), None)

        cause = move.on if isinstance(move, Wait) else ""
        running = cause not in ("termination", "stuck") and not self.observed.settling
        running &= not (turn and turn.waits)
        pods = {name: min(self.observed[name].wanted, goal[name].pods) for name in goal.shares}
        starved = bool(self.observed[timed].wanted) and not self.observed[timed].serving
        starts = self._starts(timed, *goal.awaited) if cause == "pods" else []
        ready = self.observed[timed].serving
        timer = timer.read(
            self.now,
            deadline,
            running=running,
            pods=pods,
            size=budget.size,
            starved=starved,
            starts=starts,
            ready=ready,
        )
        is_terminal = self.observed.terminal and not (
            self.observed.may_be_lifted and progress.under_way
        )
        overdue = is_terminal or (running and timer.elapsed >= deadline)
        policy = self.intent.service.policy
        troubles = (
            advised_trouble(x, self.observed, policy, budget) for x in (timed, *goal.awaited)
        )
        trouble = self.observed.refusal or next(filter(None, troubles), "")
        trouble = trouble or timer.starting.overrun(starts)
        detail = "; ".join(filter(None, [_describe(move), trouble]))
        if cause == "stuck":
            timer = replace(timer, trouble=detail)
        elif (
            _reports_at_once(progress, trouble)
            and not self.observed.refusal
            and (trouble or not overdue)
        ):
            # A count of pods would soon be out of date.
            timer = timer.with_new_trouble(reason_of(trouble), trouble)
        elif (trouble or overdue) and not self.observed.refusal:
            timer = timer.with_lasting_trouble(detail, deadline)
        if isinstance(move, Shift):
            progress = replace(progress, weights=move.weights, timer=timer)
            return Attempt(progress, move, detail, requeue_after=0)
        if isinstance(move, Replace):
            progress = replace(progress, replacement=move.replacement, timer=timer)
            return Attempt(progress, move, detail, requeue_after=0)
        is_timed = running and not (overdue or timer.starting.running)
        requeue_after = min(TICK, deadline - timer.elapsed) if is_timed else TICK
        return Attempt(replace(progress, timer=timer), move, detail, overdue, requeue_after)

    def _starts(self, *awaited: str) -> list[Start]:
        """Once the awaited revisions are ready, a step may still wait for the others' pods."""
        unready = [pods for name in awaited if (pods := self.observed[name]).serving < pods.wanted]
        return [
            start for each in unready or self.observed.revisions.values() for start in each.starts
        ]


def _reports_at_once(progress: Progress, trouble: str) -> bool:
    """A scheduling gate is a queue that every pod passes, so it is told only if it lasts."""
    if reason_of(trouble) == "SchedulingGated" or not (trouble or progress.timer.reported_reasons):
        return False
    is_moving = progress.report.phase in (Phase.PROGRESSING, Phase.ROLLING_BACK)
    return (is_moving or bool(progress.timer.turn)) and not progress.timer.at_gate


def _describe(move: Move) -> str:
    match move:
        case Scale(revision, replicas):
            return f"scaling {revision} to {replicas}"
        case Shift(weights):
            return "moving traffic to " + ", ".join(f"{r} {w}%" for r, w in weights.items())
        case Replace(step):
            return f"replacing {counted(len(step.instances), 'pod')}" if step else ""
        case Wait(_, reason):
            return reason
