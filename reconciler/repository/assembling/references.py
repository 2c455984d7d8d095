"""Where a plain object names a Deployment or another workload, which we may have replaced."""

import re
from collections.abc import Iterator
from typing import Any

from reconciler import compat
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.declarations.reference import (
    SCALE_TARGET,
    Reference,
    group_in,
    scale_target,
    workload_in,
)
from reconciler.spec.schema import Location
from reconciler.workloads import IN_PLACE
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET, SET_NAME

_UNREAD = ("Secret", "CustomResourceDefinition")
# As in `kubectl rollout restart deployment/shop`, or a query's `deployment="shop"`.
_IN_TEXT = re.compile(
    r"""(?<![\w./-])deploy(?:ments?)?(?:\.apps)?/([a-z0-9][-a-z0-9]*)(?![\w./])"""
    r"""|(?:deployment|workload)\s*=~?\s*\\?["']([a-z0-9][-a-z0-9]*)\\?["']"""
)


def references(key: ObjectKey, manifest: Manifest) -> Iterator[Reference]:
    if key.kind in _UNREAD:
        return
    if sized := scale_target(key, manifest):
        yield Reference(SCALE_TARGET, sized, "scale")
    for field, value in manifest.items():
        if field not in ("apiVersion", "kind", "metadata", "status"):
            for location, each in parts_of(value, (field,)):
                if isinstance(each, dict):
                    yield from _in_mapping(key, location, each, SCALE_TARGET if sized else ())
                elif isinstance(each, str) and ("deploy" in each or "workload" in each):
                    for found in _IN_TEXT.finditer(each):
                        name = found[1] or found[2]
                        yield Reference(location, _deployment(key.namespace, name))


def parts_of(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any]]:
    yield location, value
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts_of(item, (*location, step))


def _in_mapping(
    key: ObjectKey, location: Location, value: Manifest, scaled: Location
) -> Iterator[Reference]:
    target = workload_in(value, key.namespace)
    # One that runs in place keeps its name, so only its size is in question.
    if target and target.kind not in IN_PLACE and location != scaled:
        yield Reference(location, target)
    if isinstance(name := value.get(SET_NAME), str):
        yield Reference((*location, SET_NAME), LEADER_WORKER_SET.key(key.namespace, name))
    if format_ := compat.BY_GROUP.get(key.group) or compat.BY_GROUP.get(group_in(value)):
        yield from format_.references(key, location, value)
    if any(str(each).startswith("deployments") for each in _listed(value, "resources")):
        names = _listed(value, "resourceNames")
        yield from (Reference(location, _deployment(key.namespace, each)) for each in names)


def _listed(value: Manifest, field: str) -> list[Any]:
    return found if isinstance(found := dig(value, field), list) else []


def _deployment(namespace: str, name: object) -> ObjectKey:
    return ObjectKey("apps", "Deployment", namespace, str(name))
