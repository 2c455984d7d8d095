"""An ordinary rollout: reach a stage, pass its gates, go on to the next.

Stage 0 is the start, where the stable revision has all the traffic, and the last gives it all to
the new one. A failed analysis, a failed hook or a missed deadline ends the rollout at any of them.
First deployments, rollbacks and resizes have no stages, and are in `direct`.
"""

from dataclasses import replace

from reconciler.rollout import goals
from reconciler.rollout.attempt import Attempt, Decision, Situation
from reconciler.rollout.checks import analysis_failure, evidence, judged
from reconciler.rollout.deadline import ProgressTimer
from reconciler.rollout.direct import await_the_cluster, give_up, healthy, keep_split, on_failure
from reconciler.rollout.gates import GATE_POLL, closed_gates
from reconciler.rollout.hooks import hook_failure, run_hooks
from reconciler.rollout.progress import Gate, Phase, Progress
from reconciler.rollout.stages import Level, StagePlan


def advance(situation: Situation, progress: Progress) -> Decision:
    service, observed = situation.intent.service, situation.observed
    stage_plan = StagePlan.for_service(service)
    # A verdict stands whatever else has happened: a pause, a freeze, or the death of the pods.
    verdicts = situation.intent.verdicts
    if reason := hook_failure(progress) or analysis_failure(service, progress, verdicts):
        return on_failure(situation, progress, reason)
    progress = _placed_on(stage_plan, progress)
    if progress.stage and progress.traffic and progress.exposed_at is None:
        progress = replace(progress, exposed_at=situation.now)
    if progress.report.phase == Phase.PAUSED and not situation.intent.holds(progress):
        progress = replace(progress, timer=ProgressTimer())  # time on hold is not the step's
    if progress.stage == 0:
        return _start(situation, progress, stage_plan)

    budget, level = situation.budget(), stage_plan.levels[progress.stage]
    if progress.no_baseline:
        level = level.without_baseline(budget.size)
    if progress.reached_at is not None:
        # A stage that has lost all its pods must be reached again, and its pause starts over.
        reached_at = (
            None if level.new and not observed[progress.revision].serving else progress.reached_at
        )
        timer = replace(progress.timer, at_gate=True)
        progress = replace(progress, reached_at=reached_at, timer=timer)
    held = situation.intent.holds(progress)
    goal = goals.at_level(level, progress, budget, observed, held=held)
    retreating = progress.traffic > level.traffic and not progress.stable_unusable
    growing = progress.stable if retreating and not observed.in_place else progress.revision
    attempt = situation.step_towards(progress, goal, budget, growing)
    if held:
        return _paused(situation, attempt, stage_plan)
    if level.baseline and not progress.stable_unusable and _baseline_is_lost(situation, attempt):
        again = _towards(progress.stage, progress)
        return advance(situation, replace(again, no_baseline=True, timer=ProgressTimer()))
    if attempt.overdue:
        return give_up(situation, attempt, f"stage {progress.stage}")
    if attempt.move is None or progress.reached_at is not None:
        return _at_stage(situation, attempt, stage_plan)
    if progress.timer.at_gate:
        after = "" if progress.traffic else ", and has no traffic until they recover"
        message = f"stage {progress.stage} of {stage_plan.last} lost its pods{after}"
        return attempt.reporting(Phase.PROGRESSING, message, progress.stage - 1, stage_plan.last)
    return _progressing(attempt, progress.stage - 1, stage_plan)


def _baseline_is_lost(situation: Situation, attempt: Attempt) -> bool:
    """It runs the stable code, so that is no fault of the new revision, which may be the fix."""
    observed, progress = situation.observed, attempt.progress
    baseline, stable = observed[progress.baseline], observed[progress.stable]
    may_be_waking = situation.intent.service.autoscaling and not stable.trouble
    if stable.wanted and not (stable.serving or baseline.serving or may_be_waking):
        return True
    return attempt.overdue and baseline.serving < baseline.live


def _start(situation: Situation, progress: Progress, stage_plan: StagePlan) -> Decision:
    """Stage 0. Every revision is measured against the stable one alone, as it was reviewed."""
    budget = situation.budget()
    superseding = progress.weights != {progress.stable: 100}
    if situation.observed.in_place:  # where a pod without traffic is a stable pod less
        superseding |= any(pods.serving for pods in situation.observed.besides(progress.stable))
    if progress.stable_unusable and superseding:
        goal = goals.at_level(stage_plan.levels[0], progress, budget, situation.observed)
        attempt = situation.step_towards(progress, goal, budget, progress.revision)
    else:
        progress = replace(progress, stable_unusable=False)
        attempt = situation.move_all_to(progress, progress.stable, back=False)
        if superseding:
            if attempt.overdue and attempt.progress.timer.writes_rejected:
                return await_the_cluster(attempt, "the start")
            stable_unusable = replace(attempt.progress, stable_unusable=attempt.overdue)
            message = f"returning to {progress.stable} before {progress.revision} starts"
            decision = replace(attempt, progress=stable_unusable).reporting(
                Phase.PROGRESSING, message, 0, stage_plan.last
            )
            return (
                replace(decision, requeue_after=0, converged=False) if attempt.overdue else decision
            )
    if situation.intent.holds(progress):
        return _paused(situation, attempt, stage_plan)
    # The stable revision need not be well: the new one may be its fix.
    return _at_stage(situation, attempt, stage_plan, ready=True)


def _at_stage(
    situation: Situation, attempt: Attempt, stage_plan: StagePlan, *, ready: bool = False
) -> Decision:
    progress, now = attempt.progress, situation.now
    stage, last, level = progress.stage, stage_plan.last, stage_plan.levels[progress.stage]
    if progress.reached_at is None:
        progress = replace(progress, reached_at=now, entered_at=progress.entered_at or now)
        attempt = replace(attempt, progress=progress)

    gates = closed_gates(situation.intent, progress, level, now, last=stage == last)
    if gate := next(gates, None):
        where = f"stage {stage} of {last}" if stage else "the start"
        message = f"at {where}, waiting for {gate.waits_for}"
        decision = attempt.reporting(Phase.WAITING, message, stage, last, gate.kind)
        opens_in = GATE_POLL if gate.opens_at is None else gate.opens_at - now
        requeue_after = min(
            opens_in, GATE_POLL if attempt.requeue_after is None else attempt.requeue_after
        )
        converged = decision.converged and gate.opens_at is None
        return replace(decision, requeue_after=requeue_after, converged=converged)
    if attempt.move is not None and not ready:
        return _progressing(attempt, stage, stage_plan)
    verdicts = judged(situation.intent.service, progress, situation.intent.verdicts)
    grounds = "; ".join(evidence(c, v) for c, v in verdicts if c.lasts is not None or stage == last)
    progress = replace(progress, evidence=grounds)
    attempt = replace(attempt, progress=progress)
    if stage == 0 and (running := run_hooks(situation, attempt, "pre", stage, last)):
        return running
    if stage == last and (split := situation.intent.service.split_percent) is not None:
        return keep_split(situation, replace(progress, rests_at=split))
    if stage == last:
        running = run_hooks(situation, attempt, "post", stage, last)
        return running or healthy(situation, attempt, last)
    passed = {**progress.passed, **dict.fromkeys(level.named_gates, level.traffic)}
    onward = replace(_towards(stage + 1, progress), passed=passed, timer=ProgressTimer())
    if (
        stage == 0
        and attempt.move is None
        and (first := _first_pods(situation, onward, stage_plan))
    ):
        return first
    decision = _progressing(Attempt(onward, None, requeue_after=0), stage, stage_plan)
    return replace(decision, converged=False)


def _first_pods(situation: Situation, progress: Progress, stage_plan: StagePlan) -> Decision | None:
    """They need not wait for another reconcile, unless that must check for a header or a mirror."""
    if stage_plan.levels[1].header or stage_plan.levels[1].mirror:
        return None
    first = advance(situation, progress)
    return first if first.scale and first.scale.revision == progress.revision else None


def _progressing(attempt: Attempt, reached: int, stage_plan: StagePlan) -> Decision:
    progress, last = attempt.progress, stage_plan.last
    message = f"reached stage {reached} of {last}" if reached else f"starting {progress.revision}"
    lost = f"without a baseline, as {progress.stable} does not start" * progress.no_baseline
    message = "; ".join(filter(None, [message, lost, progress.evidence]))
    return attempt.reporting(Phase.PROGRESSING, message, reached, last)


def _paused(situation: Situation, attempt: Attempt, stage_plan: StagePlan) -> Decision:
    progress, key = attempt.progress, situation.intent.service.key
    reached = max(0, progress.stage - (progress.reached_at is None))
    message = f"held until {situation.intent.held_until}"
    if progress.hold:
        message = f"paused{progress.hold.note}; to go on: reconciler resume {key}"
    before, last = progress.report, stage_plan.last
    if (before.phase, before.commit) == (Phase.PAUSED, progress.commit):
        reached, last = (
            before.stage,
            before.stages,
        )  # a new size renumbers steps, which is not worth a commit
    return attempt.reporting(Phase.PAUSED, message, reached, last, Gate.PAUSE)


def _placed_on(stage_plan: StagePlan, progress: Progress) -> Progress:
    """After a change of the stages, goes on from the first that is not behind us."""
    if stage_plan.identity == progress.stages_hash and progress.stage <= stage_plan.last:
        return progress

    def is_ahead(level: Level) -> bool:
        # Traffic that got past a gate's level without such a gate goes back to it.
        unpassed = any(level.traffic > progress.passed.get(gate, -1) for gate in level.named_gates)
        # A split came to rest only after the gates at its own percent.
        is_cleared = progress.report.phase == Phase.HEALTHY and bool(level.gates)
        return unpassed or level.traffic >= progress.traffic + is_cleared

    ahead = (index for index, level in enumerate(stage_plan.levels) if index and is_ahead(level))
    stage = progress.stage and next(ahead, stage_plan.last)  # a split may have been lowered
    timer = replace(progress.timer, most={}, at_gate=False)
    return replace(_towards(stage, progress), stages_hash=stage_plan.identity, timer=timer)


def _towards(stage: int, progress: Progress) -> Progress:
    return replace(progress, stage=stage, reached_at=None, entered_at=None, in_emergency=False)
