"""Decides a rollout's next move. The controller calls this once in every reconcile.

It is given what Git and people ask for (`Intent`), what the last call remembered (`Progress`), the
pods and routes as they are now (`Observed`), and the time. It returns the new `Progress`, which
holds the weights that routes should have, and at most one revision to resize. The controller stores
that, applies it, and calls again when something has changed.

The function is pure, so `reconciler plan` and the tests run the very code that the controller does,
and a controller that has restarted continues from the stored `Progress`.
"""

from dataclasses import replace

from reconciler.rollout import goals
from reconciler.rollout.attempt import Decision, Situation
from reconciler.rollout.direct import (
    await_a_person,
    keep_split,
    maintain_stable,
    restore,
    roll_back,
)
from reconciler.rollout.hooks import with_hook_results
from reconciler.rollout.in_place.exemptions import with_exemptions
from reconciler.rollout.intent import Intent, apply_intent
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Gate, Phase, Progress
from reconciler.rollout.stage_routing import with_experiment_verdict, with_routing
from reconciler.rollout.staged import advance


def decide(intent: Intent, progress: Progress, observed: Observed, now: float) -> Decision:
    progress = apply_intent(with_hook_results(progress, observed), intent, now)
    if progress.suspended:
        return _suspended(intent, progress)
    progress, observed = with_exemptions(progress, observed)
    before, progress = progress, with_routing(intent, progress, observed)
    if progress != before:
        observed = replace(observed, unrouted="its routes are being changed")
    decision = _dispatch(
        Situation(with_experiment_verdict(intent, progress), observed, now), progress
    )
    if with_routing(intent, decision.progress, observed) != decision.progress or progress != before:
        # The routes change first, so no pod goes from under a header or a mirror.
        decision = replace(decision, scale=None, requeue_after=0, converged=False)
    selected = goals.selection(decision.progress, observed)
    if selected == progress.selected:
        return decision
    return replace(
        decision, progress=replace(decision.progress, selected=selected), requeue_after=0
    )


def _dispatch(situation: Situation, progress: Progress) -> Decision:
    if progress.failure:
        return roll_back(situation, progress)
    if not progress.under_way:
        return maintain_stable(situation, progress)
    if progress.held_failure:
        return await_a_person(situation, progress)
    if progress.rests_at is not None:
        return keep_split(situation, progress)
    return restore(situation, progress) if progress.trusted else advance(situation, progress)


def _suspended(intent: Intent, progress: Progress) -> Decision:
    note = progress.hold.note if progress.hold else ""
    message = f"suspended{note}; nothing changes until: reconciler resume {intent.service.key}"
    report = replace(progress.report, phase=Phase.PAUSED, message=message, gate=Gate.SUSPEND)
    timer = replace(progress.timer, read_at=None)
    return Decision(replace(progress, report=report, timer=timer), converged=True)
