"""Divides the traffic as the ready pods are divided, up to the goal's share."""

from collections import Counter

from reconciler.rollout.budget import traffic_for
from reconciler.rollout.in_place.assignment import Assignment
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Progress
from reconciler.rollout.step import Weights


def weights_for(assignment: Assignment, observed: Observed, progress: Progress) -> Weights:
    goal, workload, leader = assignment.goal, assignment.workload, assignment.goal.leader
    others = _bearers(assignment, observed, progress)
    own, total = others.pop(leader, 0), others.total()
    if (own and (goal.emergency or not total)) or not workload.instances:
        return {leader: 100}
    if not total:
        return progress.weights
    assigned = sum(each == leader for each in assignment.revisions.values())
    share = min(traffic_for(assigned, workload.size), traffic_for(own, own + total))
    weights = {name: (100 - share) * pods // total for name, pods in others.items()}
    weights[max(sorted(others), key=others.__getitem__)] += 100 - share - sum(weights.values())
    return {name: weight for name, weight in {leader: share, **weights}.items() if weight}


def _bearers(assignment: Assignment, observed: Observed, progress: Progress) -> Counter[str]:
    """Each revision's pods that can take requests, and are not about to go."""
    goal, before = assignment.goal, progress.weights.keys()
    leaving = set(progress.replacement.instances if progress.replacement else ())
    staying = Counter(
        each.revision
        for each in assignment.workload.instances
        if each.ready and not (each.withdrawn or each.name in leaving)
    )
    for name in staying.keys() - (before - {goal.leader}):
        staying[name] = min(staying[name], observed[name].routable)
    # First requests wait for the routers, and a superseded revision gets none, if others can serve.
    newcomers = {goal.leader, progress.stable} if goal.urgent or not observed.unrouted else set()
    allowed = Counter({name: staying[name] for name in staying.keys() & (before | newcomers)})
    return +allowed or +staying
