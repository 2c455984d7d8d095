"""Which instance should have which revision, once a goal is reached."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from reconciler.rollout.observed import InPlace
from reconciler.rollout.progress import Replacement
from reconciler.rollout.step import Goal
from reconciler.workloads.in_place import Instance


@dataclass(frozen=True)
class Assignment:
    goal: Goal
    workload: InPlace
    current: Replacement | None  # the step that was stored

    @cached_property
    def revisions(self) -> Mapping[str, str]:
        """By instance. What the leader does not take goes to the stable revision, if it can."""
        goal, leader, current = self.goal, self.goal.leader, self.current
        named = [each for each in self.workload.instances if each.name and not each.surplus]
        if goal[leader].pods >= self.workload.size:
            return {each.name: leader for each in named}
        begun = current.instances if current and current.revision == leader else ()
        reachable = [each for each in named if each.is_awaited]
        taken = {each.name for each in (*self.selected, *self.of_the_leader)}
        if self.selected or not goal.nodes:
            others = [x.name for x in in_turn(reachable, goal, begun) if x.name not in taken]
            taken.update(others[: max(0, goal[leader].pods - len(taken))])
        return {
            x.name: leader if x.name in taken else (x.pod and goal.stable) or x.revision
            for x in reachable
        }

    @cached_property
    def selected(self) -> list[Instance]:
        """By the goal's node labels."""
        wanted = set(self.goal.nodes)
        return [each for each in self.workload.counted if wanted and each.labels.items() >= wanted]

    @cached_property
    def of_the_leader(self) -> list[Instance]:
        """Those that have its pods. On the way forward a node that has since gone down is among
        them, as a node agent may be what brought it down."""

        def is_suspect(each: Instance) -> bool:
            return each.lost_its_node and not (self.goal.urgent or each.exempt or each.terminating)

        return [
            each
            for each in self.workload.instances
            if each.revision == self.goal.leader
            and not each.surplus
            and (is_suspect(each) or each.is_awaited)
        ]

    @cached_property
    def due(self) -> list[Instance]:
        """Those that need another pod."""
        return list(filter(self._is_due, self.workload.instances))

    def _is_due(self, instance: Instance) -> bool:
        """A new pod that is evicted is, or its successor might be of the stable revision."""
        revision = self.revisions.get(instance.name, instance.revision)
        if instance.surplus or (instance.unreachable and instance.terminating):
            return False
        is_evicted = instance.terminating and not self.goal.urgent
        is_spent = revision == self.goal.leader and (instance.outdated or is_evicted)
        return revision != instance.revision or is_spent


def in_turn(instances: Sequence[Instance], goal: Goal, begun: Collection[str]) -> list[Instance]:
    """A failing pod goes first, as it costs no capacity. Of several, the last in turn does: a
    StatefulSet makes no pod while one with a lower ordinal is unready."""

    def rank(position: int, each: Instance) -> tuple[bool, bool, bool, bool, int]:
        is_begun = each.name in begun
        is_leftover = bool(goal.stable) and each.revision not in ("", goal.stable)
        order = -position if each.failing else position
        return not (is_begun and each.pod), not each.failing, not is_begun, not is_leftover, order

    return [each for _, each in sorted(enumerate(instances), key=lambda pair: rank(*pair))]
