"""How one template stands, and what should become of its ReplicaSet and its Service."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from reconciler.core.text import counted
from reconciler.experiment.state import (
    ExperimentState,
    ReplicaCounts,
    TemplateState,
    TemplateStatus,
)
from reconciler.spec.experiment import Experiment, Variant


@dataclass(frozen=True)
class ObservedTemplate:
    """What the cluster holds of one template."""

    size: int | None = None  # of its ReplicaSet; None without one
    counts: ReplicaCounts = field(default_factory=ReplicaCounts)
    scale_down_at: float | None = None
    lacks_service: bool = False
    replica_failure: str = ""  # why the ReplicaSet cannot make pods
    trouble: str = ""  # why its pods are not ready
    allowances: Mapping[str, float] = field(default_factory=dict)  # of containers that are starting
    name_is_taken: bool = False
    refusal: str = ""  # of one of our writes


@dataclass(frozen=True)
class DesiredTemplate:
    size: int
    scale_down_at: float | None = None
    has_service: bool = True


def deadline_of(experiment: Experiment, state: TemplateState | None) -> float | None:
    if state is None or state.status != TemplateStatus.PROGRESSING:
        return None
    return _deadline(experiment, state)


def _deadline(experiment: Experiment, state: TemplateState) -> float:
    return state.since + sum(state.allowances.values()) + experiment.progress_deadline_seconds


def assess(
    experiment: Experiment,
    variant: Variant,
    before: TemplateState | None,
    seen: ObservedTemplate,
    now: float,
) -> TemplateState:
    before = before or TemplateState(TemplateStatus.PROGRESSING, now)
    state = replace(before, counts=seen.counts, collisions=before.collisions + seen.name_is_taken)
    if before.status.is_final:
        return state
    if seen.refusal:
        return replace(state, status=TemplateStatus.ERROR, since=now, message=seen.refusal)
    available = seen.counts.available
    if seen.size is not None and available >= variant.replicas and not seen.lacks_service:
        since = before.since if before.status == TemplateStatus.RUNNING else now
        return replace(state, status=TemplateStatus.RUNNING, since=since)

    # Only a new high is progress, or pods that come and go would put the deadline off for ever.
    begins = before.status == TemplateStatus.RUNNING or seen.size != variant.replicas
    if begins or available > before.most_available:
        return replace(
            state,
            status=TemplateStatus.PROGRESSING,
            since=now,
            most_available=available,
            allowances={},
        )
    # Once for each container, however often its pods are made again.
    state = replace(state, allowances={**seen.allowances, **before.allowances})
    if now <= _deadline(experiment, state):
        return state
    message = (
        f"{available} of {counted(variant.replicas, 'pod')} available, and no progress for "
        f"{experiment.progress_deadline_seconds}s"
    )
    message = ": ".join(filter(None, [message, seen.replica_failure or seen.trouble]))
    return replace(state, status=TemplateStatus.FAILED, since=now, message=message)


def wanted(
    experiment: Experiment,
    variant: Variant,
    state: ExperimentState,
    seen: ObservedTemplate,
    now: float,
) -> DesiredTemplate | None:
    """None if nothing is to be made."""
    if state.finished_at is None:
        # It starts empty, so that no pod runs before its names are known to be free.
        return DesiredTemplate(0 if seen.size is None else variant.replicas)
    if seen.size is None:
        return None
    if experiment.hold:
        return DesiredTemplate(seen.size, has_service=not seen.lacks_service)
    delay, deadline = experiment.scale_down_delay_seconds, seen.scale_down_at
    if deadline is None and seen.size:
        deadline = state.finished_at + delay
    size = seen.size if delay and deadline is not None and now < deadline else 0
    serves = bool(size or seen.counts.available) and not seen.lacks_service
    return DesiredTemplate(size, deadline if delay else None, serves)
