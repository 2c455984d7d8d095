"""Kinds whose one object runs every revision, so that a new pod must take an old one's place."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from reconciler.core import labels
from reconciler.core.objects import Manifest, dig
from reconciler.core.ownership import controller_of
from reconciler.workloads.base import Faults, WorkloadKind

TEMPLATE_HASH = "controller-revision-hash"  # a label that Kubernetes gives their pods
_NUMBERS = ("minReadySeconds", "revisionHistoryLimit")  # which charts may quote
_SET_BY_US = ("template", "replicas", "updateStrategy")


@dataclass(frozen=True)
class Instance:
    """A place for one pod, which is a StatefulSet's ordinal or a DaemonSet's node."""

    name: str  # empty for a node that is known only by its lack of a pod
    pod: str = ""
    revision: str = ""
    template_hash: str = ""  # Kubernetes' own name for the pod's template
    ready: bool = False  # and not terminating
    withdrawn: bool = False
    terminating: bool = False
    failing: bool = False  # unready, and unlikely to recover by itself
    outdated: bool = False  # the template of its revision has been edited since
    surplus: bool = False  # beyond the size
    unreachable: bool = False  # its node is down
    lost_its_node: bool = False  # which went down after the pod was made
    exempt: bool = False  # its pod was failing before the rollout came
    made_at: float = 0
    labels: Mapping[str, str] = field(default_factory=dict)  # of its node

    @property
    def is_awaited(self) -> bool:
        return not (self.unreachable or self.exempt)


@dataclass(frozen=True)
class Node:
    labels: Mapping[str, str] = field(default_factory=dict)
    ready: bool = True
    since: float = 0  # when `ready` last changed
    cordoned: bool = False


@dataclass(frozen=True)
class Target:
    """What a rollout asks of the workload at one moment."""

    size: int
    revision: str  # of the pods that are made now
    stable: str = ""
    candidate: str = ""  # on its way through stages; its pods should come back as they were
    released: Collection[str] = ()  # instances whose pods may go now
    is_replacing: bool = False  # a step has started


@dataclass(frozen=True)
class Update:
    """How the workload is written for that."""

    revision: str  # of its template
    replicas: int
    partition: int | None = None  # without one, Kubernetes replaces no pod by itself


class InPlaceKind(WorkloadKind):
    is_stateful: ClassVar[bool] = False  # its pods may form a quorum

    @abstractmethod
    def instances(
        self,
        workload: Manifest,
        size: int,
        pods: Sequence[tuple[Instance, str]],
        nodes: Mapping[str, Node],
        awaited: Collection[str],
    ) -> list[Instance]:
        """In the order in which they are replaced. Each pod comes with its node's name, and
        `awaited` are the instances whose pods we have just deleted."""

    @abstractmethod
    def update(
        self, workload: Manifest | None, instances: Sequence[Instance], target: Target
    ) -> Update:
        """Kubernetes must delete no pod for it but those that are released."""

    def immutable_fields(self, workload: Manifest) -> dict[str, Any]:
        """In one spelling, whether it is as written or as stored."""
        selector = dig(workload, "spec", "selector", default={})
        return {"selector": {name: value for name, value in selector.items() if value}}

    def owns(self, workload: Manifest, pod: Manifest) -> bool:
        return controller_of(pod) == f"{self.kind} {workload['metadata']['name']}"

    def settings(self, written: Manifest) -> Manifest:
        metadata, spec = written["metadata"], written["spec"]
        return {
            "apiVersion": self.api_version,
            "kind": self.kind,
            "metadata": {
                x: metadata[x] for x in ("name", "labels", "annotations") if metadata.get(x)
            },
            "spec": {
                name: int(value) if name in _NUMBERS and str(value).isdecimal() else value
                for name, value in spec.items()
                if name not in _SET_BY_US
            },
        }

    def faults(self, written: Manifest) -> Faults:
        at, selector = ("spec", "selector"), dig(written, "spec", "selector")
        wanted = dig(selector, "matchLabels", default={})
        found = dig(written, "spec", "template", "metadata", "labels", default={})
        if not (isinstance(wanted, dict) and (wanted or dig(selector, "matchExpressions"))):
            yield at, "is required, with the labels of its pod template in `matchLabels`"
            return
        for name, value in wanted.items():
            if dig(found, name) != value:
                yield (*at, "matchLabels", name), "the pod template must have this label too"
            elif name.startswith(f"{labels.GROUP}/"):
                yield (*at, "matchLabels", name), "we set and change this label; select by another"


def template_revision(workload: Manifest | None) -> str:
    return str(dig(workload, "spec", "template", "metadata", "labels", labels.REVISION, default=""))


def is_observed(workload: Manifest) -> bool:
    """Its controller has seen the last write, so its status speaks of the present spec."""
    seen = dig(workload, "status", "observedGeneration", default=0)
    return bool(seen >= workload["metadata"]["generation"])
