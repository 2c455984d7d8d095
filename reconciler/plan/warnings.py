"""What a reviewer should be warned of."""

from collections.abc import Iterator
from operator import lt

from reconciler.core.text import counted
from reconciler.rollout.budget import Budget, traffic_for
from reconciler.spec.experiment import ExperimentStep
from reconciler.spec.freeze import Freeze
from reconciler.spec.judge import Judge
from reconciler.spec.policy import Evaluation, Stage, title_of
from reconciler.spec.resolved import Service
from reconciler.spec.scalars import format_duration


def weakened_gates(old: Service, new: Service) -> Iterator[str]:
    """Both policies are measured at the new size, so that a resize alone warns of nothing."""
    yield from _approvals(old, new)
    yield from _analyses(old, new)
    yield from _pauses(old, new)
    for freeze in old.policy.freeze:
        if not any(_contains(each, freeze) for each in new.policy.freeze):
            yield f"removes a gate: the freeze {freeze}"
    for after in old.awaits:
        target = after.cluster, after.awaited(new.key)
        soaks = [a.healthy_for for a in new.awaits if (a.cluster, a.awaited(new.key)) == target]
        if not soaks or max(soaks) < after.healthy_for:
            yield f"{'shortens' if soaks else 'removes'} a gate: after {after}"
    if old.policy.approve_after_rollback and not new.policy.approve_after_rollback:
        yield "removes a gate: the approval after a rollback"
    if (old.policy.rollback, new.policy.rollback) == ("manual", "automatic"):
        yield "makes the rollback automatic, so the stable code must work after the hooks"
    yield from _budgets(old, new)


def risks_of_rolling(serving: Service, new: Service) -> Iterator[str]:
    if new.replicas and not Budget.of(new.policy, new.replicas).least_ready:
        yield "stops every pod before it starts a new one, so requests will fail"
    elif new.ports and not (_drains(serving) and _drains(new)):
        yield "has no drain, so requests fail unless the pods finish them by themselves"


def _drains(service: Service) -> bool:
    pods = (each["spec"] for each in service.pod_templates.values())
    hooks = (c.get("lifecycle", {}).get("preStop") for pod in pods for c in pod["containers"])
    return bool(service.policy.drain) or all(hooks)


def blind_judges(service: Service) -> Iterator[str]:
    """An analysis beside the judge may be a Job that sends requests of its own."""
    for stage in service.policy.stages:
        if not (stage.judge and any(stage.judge.selectors)) or stage.analysis:
            continue
        level = _level(stage, service)
        is_diverted = (stage.header or stage.mirror) and not stage.baseline
        if (level == 100 and not stage.baseline) or not (level or is_diverted):
            yield f"has a judge at {level}%, where one side gets no requests, so it cannot pass"


def _analyses(old: Service, new: Service) -> Iterator[str]:
    """As with approvals, but one in the background stands in for any."""
    background = set(map(title_of, new.policy.analysis))
    for title in map(title_of, old.policy.analysis):
        if title not in background:
            yield f"removes a gate: the {title}"
    before, spare = (
        [(_level(stage, new), x) for stage in each.policy.stages for x in stage.evaluations]
        for each in (old, new)
    )
    for level, was in before:
        title = title_of(was)
        gate = f"the {title.removeprefix('the ')} at {level}%"
        if earlier := [x for x in spare if x[0] <= level and title_of(x[1]) == title]:
            spare.remove(successor := max(earlier, key=lambda each: each[0]))
            yield from (f"loosens a gate: {gate} {how}" for how in _loosened(was, successor[1]))
        elif title not in background:
            yield f"removes a gate: {gate}"


def _loosened(was: Evaluation, now: Evaluation) -> Iterator[str]:
    kept = _subjects(now)
    yield from (f"drops {each}" for each in _subjects(was) if each not in kept)
    if any(map(lt, _allowances(was), _allowances(now))):
        yield "tolerates more"


def _subjects(evaluation: Evaluation) -> list[str]:
    if isinstance(evaluation, Judge):
        rates = [name for name in ("errors", "latency") if getattr(evaluation.selectors, name)]
        return [*rates, *(f"the gauge {each.name}" for each in evaluation.gauges)]
    analyses = evaluation.analyses if isinstance(evaluation, ExperimentStep) else ()
    return list(map(title_of, analyses))


def _allowances(judge: Evaluation) -> list[float]:
    if not isinstance(judge, Judge):
        return []
    lines = (judge.tolerance.errors.unacceptable, judge.tolerance.latency.unacceptable)
    return [judge.false_alarms, *(x for line in lines for x in (line.ratio, line.margin))]


def _approvals(old: Service, new: Service) -> Iterator[str]:
    """A gate that has moved to an earlier stage still guards as much, but stands in only once."""
    spare = [_level(stage, new) for stage in new.policy.stages if stage.approval]
    for level in (_level(stage, new) for stage in old.policy.stages if stage.approval):
        if earlier := [each for each in spare if each <= level]:
            spare.remove(max(earlier))
        else:
            yield f"removes a gate: the approval at {level}%"


def _pauses(old: Service, new: Service) -> Iterator[str]:
    before, spare = (
        [(stage.pause, _level(stage, new)) for stage in each.policy.stages if stage.pause]
        for each in (old, new)
    )
    for pause, level in before:
        if enough := [each for each in spare if each[0] >= pause and each[1] <= level]:
            spare.remove(min(enough))
        else:
            verb = "shortens" if any(at == level for _, at in spare) else "removes"
            yield f"{verb} a gate: the pause of {format_duration(pause)} at {level}%"


def _level(stage: Stage, service: Service) -> int:
    if stage.traffic is not None or stage.replicas is None:
        return stage.traffic or 0
    return traffic_for(stage.replicas.rounded_up(service.replicas), service.replicas)


def _contains(outer: Freeze, inner: Freeze) -> bool:
    lists = ((outer.days, inner.days), (outer.dates, inner.dates))
    return (
        outer.time_zone == inner.time_zone
        and outer.hours in (None, inner.hours)
        and all(not wide or (narrow and set(narrow) <= set(wide)) for wide, narrow in lists)
    )


def _budgets(old: Service, new: Service) -> Iterator[str]:
    size, both = new.replicas, (old.policy, new.policy)
    surge, rollback_surge = (
        [Budget.of(policy, size, back=back).most_pods - size for policy in both]
        for back in (False, True)
    )
    if surge[1] > surge[0]:
        yield f"raises the surge from {surge[0]} to {counted(surge[1], 'pod')}"
    if rollback_surge[1] > rollback_surge[0] and rollback_surge != surge:
        was, now = rollback_surge
        yield f"raises the rollback surge from {was} to {counted(now, 'pod')}"
    was, now = (Budget.of(policy, size).least_ready for policy in both)
    if now < was:
        yield f"lowers the pods that stay ready in a rollout from {was} to {now}"
