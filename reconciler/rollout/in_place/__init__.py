"""The strategy for workloads that cannot surge, where each new pod takes the place of an old one.

It stands in for `step.next_move`. Stages, gates, the deadline and rollbacks are the same as for
other kinds. A step takes these moves:

    choose instances -> move traffic off their pods -> wait for the router -> start
        -> the controller drains and deletes those pods -> wait until the new ones are ready

Two things differ from a rollout with spare pods. Traffic follows the ready pods. And an instance
keeps the new revision until a rollback, since each change is a restart on the same data.
"""

from dataclasses import replace

from reconciler.core.text import counted as counted
from reconciler.rollout.budget import Budget
from reconciler.rollout.budget import traffic_for as traffic_for
from reconciler.rollout.in_place.assignment import Assignment
from reconciler.rollout.in_place.assignment import in_turn as in_turn
from reconciler.rollout.in_place.steps import next_step
from reconciler.rollout.in_place.waiting import wait_for
from reconciler.rollout.in_place.weights import weights_for
from reconciler.rollout.observed import InPlace as InPlace
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Progress, Replacement
from reconciler.rollout.step import STUCK as STUCK
from reconciler.rollout.step import (
    Goal,
    Move,
    Replace,
    Shift,
    Wait,
)
from reconciler.rollout.step import Weights as Weights
from reconciler.workloads.in_place import Instance as Instance
from reconciler.workloads.in_place import Target as Target


def next_move(goal: Goal, budget: Budget, observed: Observed, progress: Progress) -> Move | None:
    """None means that the goal is reached."""
    workload, step = observed.in_place, progress.replacement
    assert workload
    if not workload.exists:  # it is made as the stable revision, whatever was under way
        first = Replacement(progress.stable or goal.leader, started=True)
        return Wait("pods", "its workload is being made") if step == first else Replace(first)
    assignment = Assignment(goal, workload, step)
    if workload.is_observed and (wanted := next_step(assignment, budget, observed)) != step:
        return Replace(wanted)
    if (weights := weights_for(assignment, observed, progress)) != progress.weights:
        return Shift(weights)
    if not workload.is_observed:
        return Wait("pods", "its workload's controller has yet to see our last write")
    if step and not step.started:
        chosen = (each for each in workload.instances if each.name in step.instances)
        if observed.unrouted and any(each.pod and not each.failing for each in chosen):
            return Wait("router", observed.unrouted)
        return Replace(replace(step, started=True))
    return wait_for(assignment, observed, progress.weights)
