"""A place where a plain object names a workload."""

from typing import Literal, NamedTuple

from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.spec.schema import Location
from reconciler.workloads import READABLE

Purpose = Literal["scale", "call", "other"]

SCALE_TARGET = ("spec", "scaleTargetRef")
_SCALERS = (("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject"))
_GROUPS = {"Rollout": "argoproj.io"} | {kind: each.group for kind, each in READABLE.items()}


class Reference(NamedTuple):
    location: Location
    target: ObjectKey
    purpose: Purpose = "other"


def group_in(reference: Manifest) -> str:
    return str(reference.get("apiVersion") or reference.get("group") or "").partition("/")[0]


def workload_in(reference: Manifest, namespace: str, usual_kind: str = "") -> ObjectKey | None:
    """Not one of another project, whose kind only has the same name."""
    kind, name = str(reference.get("kind") or usual_kind), reference.get("name")
    is_known = kind in _GROUPS and group_in(reference) in ("", "extensions", _GROUPS[kind])
    if not (is_known and isinstance(name, str)):
        return None
    return ObjectKey(_GROUPS[kind], kind, str(reference.get("namespace") or namespace), name)


def scale_target(key: ObjectKey, manifest: Manifest) -> ObjectKey | None:
    """The workload that it sizes, if it is an autoscaler."""
    target = dig(manifest, *SCALE_TARGET) if key[:2] in _SCALERS else None
    return workload_in(target, key.namespace, "Deployment") if isinstance(target, dict) else None
