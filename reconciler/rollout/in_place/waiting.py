"""Says what stands between the workload and the goal, when there is no move to make."""

from collections.abc import Sequence

from reconciler.core.text import counted
from reconciler.rollout.in_place.assignment import Assignment
from reconciler.rollout.observed import Observed
from reconciler.rollout.step import STUCK, Wait, Weights
from reconciler.workloads.in_place import Instance


def wait_for(assignment: Assignment, observed: Observed, weights: Weights) -> Wait | None:
    """None if nothing does."""
    goal, workload, leader = assignment.goal, assignment.workload, assignment.goal.leader
    has_work = bool(assignment.due) or any(each.surplus for each in workload.instances)
    own = [each for each in workload.counted if assignment.revisions.get(each.name) == leader]
    awaited = [x for x in workload.instances if x.is_awaited] if has_work or goal.urgent else own
    if observed.refusal and has_work:
        return Wait("write", "a write was refused")
    if found := _for_termination(assignment, observed, awaited) or _for_new_pods(
        assignment, observed
    ):
        return found
    if unready := [each for each in awaited if not each.ready or each.withdrawn]:
        first = unready[-1]
        fault = f"{first.pod} is not ready" if first.pod else f"{first.name or 'a node'} has no pod"
        is_in_the_way = has_work and not assignment.current
        return Wait("pods", f"{fault}, so no other pod is replaced" if is_in_the_way else fault)
    if own and not weights.get(leader):
        return Wait("router", observed.unrouted)
    is_short = has_work or len(own) < min(goal[leader].pods, workload.size)
    return Wait("pods", "too few pods are ready for any to be replaced") if is_short else None


def _for_termination(
    assignment: Assignment, observed: Observed, awaited: Sequence[Instance]
) -> Wait | None:
    workload, names = (
        assignment.workload,
        set(assignment.current.instances if assignment.current else ()),
    )
    # Kubernetes may keep a surplus pod until all the others are ready.
    is_whole = all(each.ready for each in workload.counted)
    chosen = (x for x in workload.instances if x.name in names and (is_whole or not x.surplus))
    if not (ending := [*(x for x in chosen if x.pod), *(x for x in awaited if x.terminating)]):
        return None
    if all(each.terminating and observed[each.revision].stuck for each in ending):
        return Wait("stuck", f"{ending[0].pod} is {STUCK}: mend its node, or force the deletion")
    return Wait("termination", f"{counted(len({each.pod for each in ending}), 'pod')} draining")


def _for_new_pods(assignment: Assignment, observed: Observed) -> Wait | None:
    goal, leader = assignment.goal, assignment.goal.leader
    if goal.nodes and not assignment.selected:
        wanted = ",".join(f"{name}={value}" for name, value in goal.nodes)
        return Wait("pods", f"none of its nodes has the labels {wanted}")
    pods, made = observed[leader], [x for x in assignment.of_the_leader if not x.outdated]
    if down := [each.name for each in made if each.unreachable]:
        return Wait("pods", f"the node {down[0]} has a pod of {leader}, and is not ready")
    if pods.routable < pods.serving or not all(each.ready and not each.withdrawn for each in made):
        return Wait("pods", f"{pods.routable} of {len(made)} pods of {leader} are ready")
    return None
