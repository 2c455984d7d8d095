"""One plain object's file on the status branch. Only an object that has a health has one."""

from typing import NamedTuple, Self

from reconciler.api.v1beta1 import status as v1beta1
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, digest
from reconciler.rollout.progress import Phase
from reconciler.status.record import Record

WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
_FOLDER = "objects"
_NO_NAMESPACE = "_cluster"  # no namespace can have this name


class ObjectAddress(NamedTuple):
    cluster: str
    key: ObjectKey

    @property
    def path(self) -> str:
        """Deeper than the other files, so that earlier releases pass over it."""
        key = self.key
        namespace = key.namespace or _NO_NAMESPACE
        return f"{self.cluster}/{namespace}/{_FOLDER}/{qualified_kind(key)}/{key.name}.yaml"

    @classmethod
    def of(cls, path: str) -> Self | None:
        parts = path.removesuffix(".yaml").split("/")
        if not (len(parts) == 5 and parts[2] == _FOLDER and path.endswith(".yaml")):
            return None
        cluster, namespace, _, kind, name = parts
        return cls(cluster, object_key("" if namespace == _NO_NAMESPACE else namespace, kind, name))


class ObjectStatus(Record):
    stored_as = v1beta1.ObjectStatus

    format_version: int = v1beta1.FORMAT_VERSION
    phase: Phase
    message: str = ""
    waiting: bool = False  # it may rightly stay Progressing, so nothing waits for it
    commit: str = ""  # at which the controller changed it; empty if it found it so
    fingerprint: str = ""
    time: str = ""
    branch: str = ""
    path: str = ""
    owner: str = ""
    cluster_id: str = ""
    entry: str = ""


def fingerprint_of(document: Manifest) -> str:
    return digest(document, 16)


def qualified_kind(key: ObjectKey) -> str:
    """As kubectl takes it, such as `StatefulSet.apps`."""
    return f"{key.kind}.{key.group}".removesuffix(".")


def object_key(namespace: str, kind_and_group: str, name: str) -> ObjectKey:
    kind, _, group = kind_and_group.partition(".")
    return ObjectKey(group, kind, namespace, name)


def is_named(key: ObjectKey, name: ServiceKey) -> bool:
    """By a command's NS/NAME. Any namespace will do for an object that has none."""
    return key.name == name.name and key.namespace in (name.namespace, "")


def is_workload_key(key: ObjectKey) -> bool:
    return key.group == "apps" and key.kind in WORKLOAD_KINDS


def plain_advice(key: ObjectKey) -> str:
    """For someone who treats it as a service."""
    advice = (
        f"{key} is applied as it is, with no stages and no revisions; "
        "`git revert` takes a change back"
    )
    more = ", and a Service with `workloadRef` gives it stages and rollbacks"
    return advice + more * is_workload_key(key)
