"""Chooses the instances whose pods go next, within the step that the budget allows."""

from collections.abc import Sequence
from itertools import filterfalse, islice

from reconciler.rollout.budget import Budget
from reconciler.rollout.in_place.assignment import Assignment, in_turn
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Replacement
from reconciler.workloads.in_place import Instance


def next_step(assignment: Assignment, budget: Budget, observed: Observed) -> Replacement | None:
    """It is worked out afresh on each call, so a pod is spared if another fails as it drains."""
    goal, workload, current = assignment.goal, assignment.workload, assignment.current
    started = current if current and current.started else Replacement("")
    begun, revisions = set(started.instances), assignment.revisions
    due = in_turn(assignment.due, goal, begun)
    going_on = [x for x in due if x.name in begun and revisions[x.name] == started.revision]
    revision = revisions[(going_on or due)[0].name] if due else ""  # a workload has one template
    due = [each for each in due if revisions[each.name] == revision]
    if goal.urgent or revision != goal.leader:
        chosen = [x for x in due if x.name in begun or not (x.ready and going_on)]
    else:
        chosen = going_on or _forward(assignment, budget, observed, due)

    def is_down(each: Instance) -> bool:
        return not each.ready or (each.withdrawn and each.name not in begun)

    down, pods = sum(map(is_down, workload.counted)), observed[goal.leader]
    step = min(budget.step, max(1, workload.size - 1))  # the budget counts exempt nodes too
    spare = max(0, step - down - (pods.serving - pods.routable))
    if goal.emergency and pods.routable and not workload.is_stateful:
        spare = len(chosen)
    chosen = [*filter(is_down, chosen), *islice(filterfalse(is_down, chosen), spare)]

    surplus = [each for each in workload.instances if each.surplus]
    if surplus and not (going_on or down):
        chosen = []  # it shrinks first, or a canary that is about to go would get a second
    revision = revision if chosen else ""
    may_shrink = not (chosen or down) or not any(each.ready for each in surplus)
    chosen += (each for each in surplus if may_shrink or each.name in begun)

    is_joined = any(each.ready and each.name not in begun for each in chosen)
    goes_on = started.started and revision in (started.revision, "") and not is_joined
    names = tuple(sorted(each.name for each in chosen))
    return Replacement(revision, names, goes_on) if names else None


def _forward(
    assignment: Assignment, budget: Budget, observed: Observed, due: Sequence[Instance]
) -> list[Instance]:
    """Nothing is taken until every new pod is ready, so a bad revision stops at its first step."""
    workload, pods = assignment.workload, observed[assignment.goal.leader]
    own = [each for each in assignment.of_the_leader if not each.outdated]
    reachable = [each for each in due if each.is_awaited]
    if not (chosen := [each for each in own if each.terminating]):
        if observed.refusal or pods.routable < pods.serving or not all(x.ready for x in own):
            return []
        if failing := [each for each in reachable if each.failing]:
            return failing
        chosen = reachable[: budget.step if own or not workload.is_stateful else 1] or list(due)
    # A pod that is about to be made would get the new template too.
    names = {each.name for each in chosen}
    is_vacating = (x.terminating or not x.pod for x in workload.counted if x.name not in names)
    return [] if any(is_vacating) else chosen
