"""The strategy for workloads that cannot surge, where each new pod takes the place of an old one.

It stands in for `step.next_move`. Stages, gates, the deadline and rollbacks are the same as for
other kinds. A step takes these moves:

    choose instances -> move traffic off their pods -> wait for the router -> start
        -> the controller drains and deletes those pods -> wait until the new ones are ready

Two things differ from a rollout with spare pods. Traffic follows the ready pods. And an instance
keeps the new revision until a rollback, since each change is a restart on the same data.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import filterfalse

from reconciler.core.text import counted
from reconciler.rollout.budget import Budget, traffic_for
from reconciler.rollout.observed import InPlace, Observed
from reconciler.rollout.progress import Progress, Replacement
from reconciler.rollout.step import STUCK, Goal, Move, Replace, Shift, Wait, Weights
from reconciler.workloads.in_place import Instance, Target


def next_move(goal: Goal, budget: Budget, observed: Observed, progress: Progress) -> Move | None:
    """None means that the goal is reached."""
    workload, current = observed.in_place, progress.replacement
    assert workload
    if not workload.exists:  # it is made as the stable revision, whatever was under way
        first = Replacement(progress.stable or goal.leader, started=True)
        return Wait("pods", "its workload is being made") if current == first else Replace(first)
    assigned = _assigned(goal, workload, current)
    step = current
    if workload.is_observed:
        step = _next_step(goal, budget, observed, assigned, current)
    if step != current:
        return Replace(step)
    if (weights := _weights(goal, observed, progress, assigned)) != progress.weights:
        return Shift(weights)
    if not workload.is_observed:
        return Wait("pods", "its workload's controller has yet to see our last write")
    if step and not step.started:
        takes_traffic = (
            x.pod and not x.failing for x in workload.instances if x.name in step.instances
        )
        if observed.unrouted and any(takes_traffic):
            return Wait("router", observed.unrouted)
        return Replace(Replacement(step.revision, step.instances, started=True))
    return _wait(goal, observed, progress, assigned)


def target(progress: Progress, workload: InPlace, size: int, drained: Collection[str]) -> Target:
    """`drained` are the pods that no request needs any more."""
    new, step = progress.revision, progress.replacement
    chosen = [x for x in workload.instances if step and step.started and x.name in step.instances]
    released = [x.name for x in chosen if x.pod in drained or x.terminating or not x.pod]
    if step and step.started and step.revision:
        candidate = new if progress.under_way and step.revision == new else ""
        return Target(size, step.revision, progress.stable, candidate, released, is_replacing=True)
    is_running = progress.under_way and any(each.revision == new for each in workload.instances)
    return Target(size, _between_steps(progress), progress.stable, new * is_running, released)


def _between_steps(progress: Progress) -> str:
    """The revision for a pod that nobody asked for, as on a new node."""
    new, stable, weights = progress.revision, progress.stable, progress.weights
    if not stable or (progress.under_way and progress.trusted):
        return new
    if progress.under_way and progress.stable_unusable:
        return max(sorted(weights.keys() - {new, stable}), key=weights.__getitem__, default=new)
    return stable


def _assigned(goal: Goal, workload: InPlace, current: Replacement | None) -> dict[str, str]:
    """The revision that each instance should have at the goal."""
    leader = goal.leader
    named = [each for each in workload.instances if each.name and not each.surplus]
    if goal[leader].pods >= workload.size:
        return {each.name: leader for each in named}
    begun = current.instances if current and current.revision == leader else ()
    reachable = [each for each in named if not each.unreachable]
    selected = {each.name for each in reachable if _is_selected(each, goal)}
    taken = selected | {each.name for each in _own(goal, workload)}
    if selected or not goal.nodes:
        others = [x.name for x in _in_turn(reachable, goal, begun) if x.name not in taken]
        taken.update(others[: max(0, goal[leader].pods - len(taken))])
    return {
        x.name: leader if x.name in taken else (x.pod and goal.stable) or x.revision
        for x in reachable
    }


def _own(goal: Goal, workload: InPlace) -> list[Instance]:
    """Those with the leader's pods. On the way forward a node that is down is among them, since a
    node agent may be what brought it down."""
    return [
        each
        for each in workload.instances
        if each.revision == goal.leader
        and not (each.surplus or (each.unreachable and (goal.urgent or each.terminating)))
    ]


def _is_selected(instance: Instance, goal: Goal) -> bool:
    return bool(goal.nodes) and instance.labels.items() >= set(goal.nodes)


def _in_turn(instances: Sequence[Instance], goal: Goal, begun: Collection[str]) -> list[Instance]:
    """A failing pod goes first, as it costs no capacity. Of several, the last in turn does: a
    StatefulSet makes no pod while one with a lower ordinal is unready."""

    def rank(position: int, each: Instance) -> tuple[bool, bool, bool, bool, int]:
        is_begun = each.name in begun
        is_leftover = bool(goal.stable) and each.revision not in ("", goal.stable)
        order = -position if each.failing else position
        return not (is_begun and each.pod), not each.failing, not is_begun, not is_leftover, order

    return [each for _, each in sorted(enumerate(instances), key=lambda pair: rank(*pair))]


def _is_due(instance: Instance, assigned: dict[str, str], goal: Goal) -> bool:
    """A new pod that is evicted is due too, or its successor might be of the stable revision."""
    revision = assigned.get(instance.name, instance.revision)
    if instance.surplus or (instance.unreachable and instance.terminating):
        return False
    is_evicted = instance.terminating and not goal.urgent
    return revision != instance.revision or (
        revision == goal.leader and (instance.outdated or is_evicted)
    )


def _next_step(
    goal: Goal,
    budget: Budget,
    observed: Observed,
    assigned: dict[str, str],
    current: Replacement | None,
) -> Replacement | None:
    """It is worked out afresh on each call, so a pod is spared if another fails as it drains."""
    workload, leader = observed.in_place, goal.leader
    assert workload
    begun = set(current.instances if current and current.started else ())
    due = [x for x in _in_turn(workload.instances, goal, begun) if _is_due(x, assigned, goal)]
    going_on = [
        x for x in due if current and x.name in begun and assigned[x.name] == current.revision
    ]
    revision = assigned[(going_on or due)[0].name] if due else ""
    due = [each for each in due if assigned[each.name] == revision]
    if goal.urgent or revision != leader:
        chosen = [x for x in due if x.name in begun or not (x.ready and going_on)]
    else:
        chosen = going_on or _next_forward(goal, budget, observed, due)

    def is_down(each: Instance) -> bool:
        return not each.ready or (each.withdrawn and each.name not in begun)

    down = sum(map(is_down, workload.counted))
    spare = max(0, budget.step - down - (observed[leader].serving - observed[leader].routable))
    if goal.emergency and observed[leader].routable and not workload.is_stateful:
        spare = len(chosen)
    chosen = [*filter(is_down, chosen), *list(filterfalse(is_down, chosen))[:spare]]
    surplus = [each for each in workload.instances if each.surplus]
    if surplus and not (going_on or down):
        chosen = []  # it shrinks first, or a canary that is about to go would get a second
    revision = revision if chosen else ""
    may_shrink = not (chosen or down) or not any(each.ready for each in surplus)
    if not (chosen := [*chosen, *(x for x in surplus if may_shrink or x.name in begun)]):
        return None
    is_joined = any(each.ready and each.name not in begun for each in chosen)
    is_started = current is not None and current.started and revision in (current.revision, "")
    names = tuple(sorted(each.name for each in chosen))
    return Replacement(revision, names, started=is_started and not is_joined)


def _next_forward(
    goal: Goal, budget: Budget, observed: Observed, due: Sequence[Instance]
) -> list[Instance]:
    """Nothing is taken until every new pod is ready, so a bad revision stops at its first step."""
    workload, pods = observed.in_place, observed[goal.leader]
    assert workload
    own = [each for each in _own(goal, workload) if not each.outdated]
    reachable = [each for each in due if not each.unreachable]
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


def _weights(
    goal: Goal, observed: Observed, progress: Progress, assigned: dict[str, str]
) -> Weights:
    workload, leader, before = observed.in_place, goal.leader, progress.weights
    assert workload
    leaving = progress.replacement.instances if progress.replacement else ()
    staying = Counter(
        each.revision
        for each in workload.instances
        if each.ready and not (each.withdrawn or each.name in leaving)
    )
    for name in staying.keys() - (before.keys() - {leader}):
        staying[name] = min(staying[name], observed[name].routable)
    # First requests wait for the routers, and a superseded revision gets none, if others can serve.
    newcomers = {leader, progress.stable} if goal.urgent or not observed.unrouted else set()
    staying = (
        +Counter({x: n for x, n in staying.items() if x in before or x in newcomers}) or +staying
    )
    own = staying.pop(leader, 0)
    if (own and (goal.emergency or not staying.total())) or not workload.instances:
        return {leader: 100}
    if not staying.total():
        return before
    most = traffic_for(sum(each == leader for each in assigned.values()), workload.size)
    share = min(most, traffic_for(own, own + staying.total()))
    weights = {name: (100 - share) * pods // staying.total() for name, pods in staying.items()}
    weights[max(sorted(staying), key=staying.__getitem__)] += 100 - share - sum(weights.values())
    return {name: weight for name, weight in {leader: share, **weights}.items() if weight}


def _wait(
    goal: Goal, observed: Observed, progress: Progress, assigned: dict[str, str]
) -> Wait | None:
    workload, leader, step = observed.in_place, goal.leader, progress.replacement
    assert workload
    reachable = [each for each in workload.instances if not each.unreachable]
    chosen = [each for each in workload.instances if step and each.name in step.instances]
    due = [each for each in workload.instances if _is_due(each, assigned, goal) or each.surplus]
    own = [each for each in workload.counted if assigned.get(each.name) == leader]
    awaited = reachable if due or goal.urgent else own
    if observed.refusal and due:
        return Wait("write", "a write was refused")
    if not all(each.ready for each in workload.counted):
        chosen = [
            each for each in chosen if not each.surplus
        ]  # Kubernetes may keep those till then
    if ending := [*(x for x in chosen if x.pod), *(x for x in awaited if x.terminating)]:
        if all(each.terminating and observed[each.revision].stuck for each in ending):
            return Wait(
                "stuck", f"{ending[0].pod} is {STUCK}: mend its node, or force the deletion"
            )
        return Wait("termination", f"{counted(len({x.pod for x in ending}), 'pod')} draining")
    if goal.nodes and not any(_is_selected(each, goal) for each in reachable):
        wanted = ",".join(f"{name}={value}" for name, value in goal.nodes)
        return Wait("pods", f"none of its nodes has the labels {wanted}")
    pods = observed[leader]
    made = [each for each in _own(goal, workload) if not each.outdated]
    if down := [each.name for each in made if each.unreachable]:
        return Wait("pods", f"the node {down[0]} has a pod of {leader}, and is not ready")
    if pods.routable < pods.serving or not all(each.ready and not each.withdrawn for each in made):
        return Wait("pods", f"{pods.routable} of {len(made)} pods of {leader} are ready")
    if unready := [each for each in awaited if not each.ready or each.withdrawn]:
        first = unready[-1]
        fault = f"{first.pod} is not ready" if first.pod else f"{first.name or 'a node'} has no pod"
        return Wait("pods", f"{fault}, so no other pod is replaced" if due and not step else fault)
    if own and not progress.weights.get(leader):
        return Wait("router", observed.unrouted)
    is_short = due or len(own) < min(goal[leader].pods, workload.size)
    return Wait("pods", "too few pods are ready for any to be replaced") if is_short else None
