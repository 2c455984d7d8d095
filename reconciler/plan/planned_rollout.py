"""The way from one revision to the next, which depends only on the policy and the sizes."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal, NamedTuple

from reconciler.core.header_mirror import Header
from reconciler.rollout.progress import FormerRevision
from reconciler.rollout.simulation import SimulatedState, settled, simulate
from reconciler.rollout.stages import Level, StagePlan, variant_pods
from reconciler.spec.experiment import ExperimentStep
from reconciler.spec.judge import Judge
from reconciler.spec.policy import Evaluation, NodeLabels, Policy, title_of
from reconciler.spec.resolved import Service
from reconciler.spec.scalars import format_duration

Kind = Literal["first", "staged", "return", "resize"]

_OLD, _NEW = "0" * 10, "1" * 10


class Mix(NamedTuple):
    """Pods that exist at one moment."""

    stable: int = 0
    new: int = 0
    baseline: int = 0


@dataclass(frozen=True)
class PlannedStage:
    traffic: int
    new: int
    old: int
    gates: tuple[str, ...]
    selects_old: bool  # callers inside the cluster do not meet the new revision yet
    baseline: int = 0  # of the old pods
    header: Header | None = None
    mirror: int = 0
    experiment: Mix = field(default_factory=Mix)  # outside the budget
    experiment_traffic: int = 0  # the percent that its copies of the new revision get
    nodes: NodeLabels = ()  # each such stage is taken to find one node

    @property
    def experiment_pods(self) -> int:
        return sum(self.experiment)


@dataclass(frozen=True)
class PlannedRollout:
    stages: tuple[PlannedStage, ...]
    mixes: frozenset[Mix]  # every one on the way
    least_seconds: float


@lru_cache(maxsize=256)
def planned_rollout(
    kind: Kind,
    policy: Policy,
    size_before: int,
    size: int,
    split_before: int | None = None,
    split: int | None = None,
) -> PlannedRollout:
    """`split_before` is the percent at which the new revision rests already."""
    service = Service(
        namespace="",
        name="",
        replicas=size,
        revision=_NEW,
        template={},
        policy=policy,
        split_percent=split,
    )
    running = {
        "first": None,
        "staged": settled(_OLD),
        "return": replace(settled(_OLD), recent=(FormerRevision(_NEW, "", 0),)),
        "resize": settled(_NEW),
    }[kind]
    if split_before is not None:
        resting = service.but(replicas=size_before, split_percent=split_before)
        *_, arrival = simulate(resting, settled(_OLD), size_before)
        running = arrival.progress
    levels = StagePlan.for_service(service).levels
    stages: list[PlannedStage] = []
    mixes: set[Mix] = set()
    behind = 0
    for moment in simulate(service, running, size_before):
        if split_before is not None and not mixes:
            behind = moment.progress.report.stage - bool(moment.progress.report.gate)
        mixes.add(_mix(moment))
        if kind != "resize" and (reached := moment.progress.report.stage) > behind + len(stages):
            level = levels[reached] if kind == "staged" else Level(100, size, 0)
            stages.append(_stage(moment, level, size))
    # In a simulation, every verdict comes at once.
    evaluating = sum(
        max([level.pause, *map(_least_seconds, level.analysis)]) - level.pause
        for level in (levels[behind + 1 :] if kind == "staged" else ())
    )
    return PlannedRollout(tuple(stages), frozenset(mixes), moment.seconds + evaluating)


def _least_seconds(evaluation: Evaluation) -> float:
    if isinstance(evaluation, Judge):
        return evaluation.min_duration
    if isinstance(evaluation, ExperimentStep):
        may_end_early = any(each.required_for_completion for each in evaluation.analyses)
        return 0 if may_end_early else evaluation.duration or 0
    return 0


def _mix(moment: SimulatedState) -> Mix:
    new, baseline = (moment.pods.get(name, 0) for name in (_NEW, moment.progress.baseline))
    return Mix(sum(moment.pods.values()) - new - baseline, new, baseline)


def _stage(moment: SimulatedState, level: Level, size: int) -> PlannedStage:
    mix = _mix(moment)
    steps = [each for each in level.analysis if isinstance(each, ExperimentStep)]
    stable, canary = (
        [each for step in steps for each in step.templates if each.spec_ref == source]
        for source in ("stable", "canary")
    )
    return PlannedStage(
        traffic=moment.progress.traffic,
        new=mix.new,
        old=mix.stable + mix.baseline,
        gates=_gates(level),
        selects_old=moment.progress.selected == _OLD,
        baseline=mix.baseline,
        header=level.header,
        mirror=level.mirror,
        nodes=level.nodes,
        experiment=Mix(*(sum(variant_pods(x, size) for x in side) for side in (stable, canary))),
        experiment_traffic=sum(each.weight for each in canary),
    )


def _gates(level: Level) -> tuple[str, ...]:
    pause = [f"pause {format_duration(level.pause)}"] if level.pause else []
    return (*pause, *map(title_of, level.analysis), *["approval"] * level.approval)
