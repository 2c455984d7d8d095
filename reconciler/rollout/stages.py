"""Works out a policy's stages as pod counts and weights, for a service of a given size.

A policy says "25% of the traffic". At 10 replicas that needs 3 new pods and 8 old ones, which the
pod budget may not allow. `StagePlan` gives each stage as it is written if that fits, or else the
nearest split of whole pods. `infeasible_stages` lets `validate` refuse the latter in advance. A
policy without stages gets one for each step.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from reconciler.core.header_mirror import Header
from reconciler.core.objects import digest
from reconciler.rollout.budget import Budget, pods_for, traffic_for
from reconciler.rollout.progress import Gate
from reconciler.spec.experiment import StepTemplate
from reconciler.spec.policy import Evaluation, NodeLabels, Policy, Stage, title_of
from reconciler.spec.resolved import Service

_MOST_STEPS_RECORDED = 10  # each stage is a commit, and a DaemonSet may take a thousand steps


@dataclass(frozen=True)
class Level:
    """A stage at a given size. Its gates hold the rollout once it is there."""

    traffic: int
    new: int
    old: int
    baseline: bool = False  # as many fresh stable pods as new ones, with as much traffic
    header: Header | None = None
    mirror: int = 0
    pause: float = 0
    approval: bool = False
    analysis: tuple[Evaluation, ...] = ()
    nodes: NodeLabels = ()  # these get the new revision too, however many they are

    @property
    def gates(self) -> tuple[Gate, ...]:
        asked = {Gate.PAUSE: self.pause, Gate.ANALYSIS: self.analysis, Gate.APPROVAL: self.approval}
        return tuple(gate for gate, setting in asked.items() if setting)

    @property
    def named_gates(self) -> tuple[str, ...]:
        """Each analysis by its name as well, since passing one says nothing of another."""
        where = "".join(f" {name}={value}" for name, value in self.nodes)
        return tuple(f"{gate}{where}" for gate in (*self.gates, *map(title_of, self.analysis)))

    @property
    def sides(self) -> int:
        """How many revisions get `new` pods and `traffic`."""
        return 2 if self.baseline else 1

    @property
    def pods(self) -> int:
        return self.sides * self.new + self.old

    @property
    def stable_traffic(self) -> int:
        return 100 - self.sides * self.traffic

    def without_baseline(self, size: int) -> "Level":
        """The stable revision has the baseline's pods and traffic."""
        old = min(size, self.old + self.new * self.baseline)
        return replace(self, baseline=False, old=old)


@dataclass(frozen=True)
class StagePlan:
    levels: tuple[Level, ...]  # from stage 0, where the stable revision has everything
    identity: str  # while it stays the same, a stage's number keeps its meaning

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(policy: Policy, size: int, split: int | None = None) -> "StagePlan":
        budget = Budget.of(policy, size)
        if policy.strategy == "inPlace":
            found = list(_in_place(policy, budget))
        elif policy.stages:
            found = [_fitted(_asked(stage, size), budget) for stage in policy.stages]
        else:
            found = [_whole_pods(new, size) for new in range(budget.step, size, budget.step)]
        if split is not None:
            on_the_way = (x for x in found if x.traffic < split or (x.traffic == split and x.gates))
            found = [*on_the_way, _fitted(split_level(split, size), budget)]
        elif not found or (found[-1].traffic, found[-1].new, found[-1].old) != (100, size, 0):
            found.append(Level(100, size, 0))
        # Written stages keep their numbers at any size. Steps do not.
        written = [stage.model_dump(mode="json", exclude_defaults=True) for stage in policy.stages]
        parts = [written, None if written else (size, budget.step)]
        return StagePlan((Level(0, 0, size), *found), digest(parts + [split] * (split is not None)))

    @staticmethod
    def for_service(service: Service) -> "StagePlan":
        return StagePlan.of(service.policy, service.replicas, service.split_percent)

    @property
    def last(self) -> int:
        return len(self.levels) - 1


def infeasible_stages(policy: Policy, size: int) -> Iterator[tuple[int, str]]:
    """The index of each stage that cannot be taken as written, and what it needs."""
    budget, before = Budget.of(policy, size), 0
    for index, stage in enumerate(policy.stages):
        asked = _asked(stage, size)
        if stage.nodes:
            continue
        if asked.traffic < before:
            yield index, f"goes from {before}% back to {asked.traffic}%: put the stages in order"
        elif policy.strategy == "inPlace":
            pass  # any share is rounded up to whole pods
        elif asked.new < (needed := pods_for(asked.traffic, size)):
            yield index, f"{asked.traffic}% of {size} replicas needs {needed} pods: raise replicas"
        elif not _can_be_kept(stage, asked, budget):
            yield index, _surge_advice(asked, budget)
        elif stage.experiment:
            yield from ((index, x) for x in _overloads(stage.experiment.templates, asked, size))
        before = asked.traffic


def split_level(traffic: int, size: int) -> Level:
    """Both revisions keep a pod, since one with no share is there for its tag."""
    shares = (max(min(1, size), -(-size * each // 100)) for each in (traffic, 100 - traffic))
    return Level(traffic, next(shares), next(shares))


def variant_pods(template: StepTemplate, size: int) -> int:
    return max(
        1 if template.replicas is None else template.replicas, pods_for(template.weight, size)
    )


def _overloads(templates: tuple[StepTemplate, ...], level: Level, size: int) -> Iterator[str]:
    if (total := sum(each.weight for each in templates)) > (share := level.stable_traffic):
        yield f"the experiment takes {total}% out of the stable {share}%: lower its weights"
    for each in templates:
        if each.replicas not in (None, needed := variant_pods(each, size)):
            advice = f"raise the replicas of {each.name}"
            yield f"{each.weight}% of {size} replicas needs {needed} pods: {advice}"


def _asked(stage: Stage, size: int) -> Level:
    level = Level(
        traffic=stage.traffic or 0,
        new=-(-size * (stage.traffic or 0) // 100),
        old=0,
        baseline=stage.baseline,
        header=stage.match,
        mirror=stage.mirror,
        pause=stage.pause,
        approval=stage.approval,
        analysis=stage.evaluations,
    )
    if stage.replicas:
        level = replace(level, new=min(size, stage.replicas.rounded_up(size)))
    rest = max(0, size - level.sides * level.new)
    if stage.traffic is None:
        traffic = min(100 // level.sides, traffic_for(level.new, size))
        return replace(level, traffic=traffic, old=rest)
    return replace(level, old=max(rest, -(-size * level.stable_traffic // 100)))


def _whole_pods(new: int, size: int) -> Level:
    return Level(traffic_for(new, size), new, size - new)


def _in_place(policy: Policy, budget: Budget) -> Iterator[Level]:
    """Traffic follows the pods, so a stage's `traffic` is read as a share of them."""
    size, new = budget.size, 0
    for stage in policy.stages:
        asked = _asked(stage, size)
        new = max(new, min(1, size) if stage.nodes else asked.new)
        traffic = traffic_for(new, size)
        yield replace(asked, traffic=traffic, new=new, old=size - new, nodes=stage.nodes)
    if not policy.stages:
        stride = max(budget.step, -(-size // _MOST_STEPS_RECORDED))
        yield from (_whole_pods(new, size) for new in range(stride, size, stride))


def _fitted(asked: Level, budget: Budget) -> Level:
    """The stage itself, or else the nearest split of whole pods, which always fits."""
    size = budget.size
    if asked.pods <= budget.most_pods and asked.new >= pods_for(asked.traffic, size):
        return asked
    if size < asked.sides:  # no room for a baseline, so the stable revision stands in
        return _fitted(replace(asked, baseline=False, old=size), budget)
    new = min(size // asked.sides, max(min(1, asked.traffic), round(size * asked.traffic / 100)))
    whole = replace(asked, new=new, old=size - asked.sides * new)
    near = abs(100 * new - size * asked.traffic) < size
    if near and pods_for(whole.stable_traffic, size) <= whole.old:
        return whole
    return replace(whole, traffic=traffic_for(new, size))


def _can_be_kept(stage: Stage, asked: Level, budget: Budget) -> bool:
    fitted = _fitted(asked, budget)
    same = (fitted.traffic, fitted.baseline) == (asked.traffic, asked.baseline)
    return same and (not stage.replicas or fitted.new == asked.new)


def _surge_advice(asked: Level, budget: Budget) -> str:
    baseline = f"{asked.new} baseline + " * asked.baseline
    needs = (
        f"needs {asked.new} new + {baseline}{asked.old} old pods, "
        f"which is a surge of {asked.pods - budget.size} over {budget.size} replicas"
    )
    if budget.strategy == "availability":
        return f"{needs}, but the policy allows {budget.step}: raise surge"
    whole = traffic_for(max(1, asked.new), budget.size)
    other = f", or traffic: {whole}" if whole * asked.sides <= 100 else ""
    return f"{needs}, but resourceUtil has none: use availability{other}"
