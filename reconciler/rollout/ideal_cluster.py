"""Clusters in which nothing goes wrong, for `simulation.py`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from reconciler.rollout.attempt import Decision
from reconciler.rollout.observed import InPlace, Observed, Pods
from reconciler.spec.resolved import Service
from reconciler.workloads.in_place import Instance


@dataclass(frozen=True)
class SideBySide:
    """Each revision has a workload of its own."""

    pods: Mapping[str, Pods]

    @property
    def observed(self) -> Observed:
        return Observed(self.pods)

    def after(self, decision: Decision) -> Self:
        if not (scale := decision.scale):
            return self
        before = self.pods.get(scale.revision, Pods())
        count, ready = scale.replicas, min(scale.replicas, before.ready)
        leaving = before.terminating + max(0, before.wanted - count)
        resized = Pods(count, count, ready, ready, leaving)
        return replace(self, pods={**self.pods, scale.revision: resized})

    def started(self) -> Self:
        pods = {name: replace(x, ready=x.wanted, listed=x.wanted) for name, x in self.pods.items()}
        return replace(self, pods=pods)

    def drained(self) -> Self:
        return replace(
            self, pods={name: replace(x, terminating=0) for name, x in self.pods.items()}
        )


@dataclass(frozen=True)
class OneWorkload:
    """It is updated in place."""

    instances: tuple[Instance, ...]
    making: str = ""  # the revision of its template

    @classmethod
    def of(cls, service: Service, revision: str, pods: int) -> Self:
        """Each stage that chooses nodes by their labels is taken to find one."""
        labels = dict(enumerate(dict(x.nodes) for x in service.policy.stages if x.nodes))
        instances = (
            Instance(str(index), surplus=index >= service.replicas, labels=labels.get(index, {}))
            for index in range(max(pods, service.replicas))
        )
        running = (_running(x, revision) if int(x.name) < pods else x for x in instances)
        return cls(tuple(running))

    @property
    def observed(self) -> Observed:
        ready = Counter(each.revision for each in self.instances if each.ready)
        ending = Counter(each.revision for each in self.instances if each.terminating)
        pods = {x: Pods(ready[x], ready[x], ready[x], ready[x], ending[x]) for x in ready + ending}
        return Observed(pods, in_place=InPlace(self.instances))

    def after(self, decision: Decision) -> Self:
        if not ((step := decision.progress.replacement) and step.started):
            return self
        chosen = set(step.instances)
        instances = (
            replace(x, ready=False, terminating=True) if x.pod and x.name in chosen else x
            for x in self.instances
        )
        return replace(self, instances=tuple(instances), making=step.revision)

    def started(self) -> Self:
        made = (x if x.pod else _running(x, self.making) for x in self.instances)
        return replace(self, instances=tuple(made))

    def drained(self) -> Self:
        kept = (x for x in self.instances if not (x.surplus and x.terminating))
        emptied = (Instance(x.name, labels=x.labels) if x.terminating else x for x in kept)
        return replace(self, instances=tuple(emptied))


def _running(instance: Instance, revision: str) -> Instance:
    return replace(instance, pod=instance.name, revision=revision, ready=True)
