"""What the controller needs to know about a kind of object that runs pods."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from reconciler.core.names import revision_name
from reconciler.core.objects import Manifest, ObjectKey, dig

Path = tuple[str | int, ...]
Faults = Iterator[tuple[Path, str]]


class WorkloadKind(ABC):
    """Pure: each method reads objects as the API server returns them, or as they are written."""

    api_version: ClassVar[str] = "apps/v1"
    kind: ClassVar[str]
    pod_owner: ClassVar[str]  # in its pods' ownerReferences; pods of other owners are not counted
    template_file: ClassVar[str] = ""  # in templates/; without one it can only be adopted
    runs_on_nodes: ClassVar[bool] = False  # a pod on each, so the cluster decides its size
    surge_path: ClassVar[tuple[str, ...]] = ("spec", "strategy", "rollingUpdate", "maxSurge")
    leader_labels: ClassVar[dict[str, str]] = {}  # of the pods that take requests, if not all do

    @property
    def group(self) -> str:
        return self.api_version.partition("/")[0]

    def key(self, namespace: str, name: str) -> ObjectKey:
        return ObjectKey(self.group, self.kind, namespace, name)

    def name(self, service: str, revision: str) -> str:
        """Of the one that is made for a revision."""
        return revision_name(service, revision)

    @abstractmethod
    def owns(self, workload: Manifest, pod: Manifest) -> bool:
        """A selector does not tell, since the pods of another workload may match it too."""

    @abstractmethod
    def is_updating(self, workload: Manifest) -> bool:
        """Whether Kubernetes' own controller is replacing its pods."""

    def pod_count(self, workload: Manifest) -> int:
        """By its status."""
        return int(dig(workload, "status", "replicas", default=0))

    def creation_failure(self, workload: Manifest) -> Manifest | None:
        """The condition that says why its pods cannot be created, as under a quota."""
        return next(filter(is_replica_failure, conditions(workload)), None)

    def template_path(self, workload: Manifest) -> tuple[str, ...]:
        """Where it has the template of the pods that take requests."""
        return ("spec", "template")

    def added_labels(self, workload: Manifest) -> dict[str, str]:
        """Those by which its controller finds its pods, if it has no selector."""
        return {}

    def ready_to_resize(self, workload: Manifest) -> Manifest:
        """An adopted one, with whatever must be set before its size changes."""
        return workload

    def claim_names(self, written: Manifest) -> list[object]:
        """The volumes that it adds to its pods."""
        return []

    def settings(self, written: Manifest) -> Manifest | None:
        """What a service keeps of it beside that template and its size, as `Service.workload`."""
        return None

    def other_templates(self, settings: Manifest) -> dict[str, Manifest]:
        """The further pod templates among those settings, by a name that can be shown."""
        return {}

    def faults(self, written: Manifest) -> Faults:
        """What it says that a service cannot honor, each with its place and the reason."""
        return iter(())


def conditions(workload: Manifest) -> list[Manifest]:
    return list(dig(workload, "status", "conditions", default=[]))


def is_replica_failure(condition: Manifest) -> bool:
    return (condition["type"], condition["status"]) == ("ReplicaFailure", "True")
