"""Reads what a pod lacks from the words of the scheduler, or of a ResourceQuota.

Kubernetes has no field for it. Words that are not known here give no `Shortage`, so the step
runs into its deadline like any other whose pods do not start.
"""

import re
from dataclasses import dataclass

from reconciler.core.quantity import parse_quantity

PODS = "pods"  # the resource that every pod uses

_INSUFFICIENT = re.compile(r"\d+ Insufficient ([-\w./]*\w)")
_QUOTA = re.compile(r"exceeded quota: .*, requested: (\S+), used: (\S+), limited: ([^\s;]+)")
_ANTI_AFFINITY = re.compile(r"pods? anti-affinity rules")
# Said of every node where no pod's leaving would help, as when the node is too small.
_HOPELESS = re.compile(r"preemption: 0/(\d+) nodes are available: \1 Preemption is not helpful")


@dataclass(frozen=True)
class Shortage:
    resources: tuple[str, ...]  # none if it is only kept apart from other pods
    in_quota: bool = False
    needs_ports: bool = False  # the scheduler stops there, so more may be lacking
    is_over_quota: bool = False  # even without the pod


def shortage_in(trouble: str) -> Shortage | None:
    """None unless the end of some other pod could make the room."""
    if quota := _QUOTA.search(trouble):
        requested, used, limited = map(_amounts, quota.groups())
        if _exceeds(requested, limited):
            return None
        names = {x.removeprefix("requests.").removeprefix("count/") for x in limited}
        return Shortage(tuple(sorted(names)), in_quota=True, is_over_quota=_exceeds(used, limited))
    if not trouble.startswith("Unschedulable") or _HOPELESS.search(trouble):
        return None
    names = {*_INSUFFICIENT.findall(trouble), *[PODS] * ("Too many pods" in trouble)}
    needs_ports = "free ports" in trouble
    if names or needs_ports or _ANTI_AFFINITY.search(trouble):
        return Shortage(tuple(sorted(names)), needs_ports=needs_ports)
    return None


def is_extended(resource: str) -> bool:
    """Such as `nvidia.com/gpu`."""
    return "/" in resource


def _exceeds(amounts: dict[str, float], limits: dict[str, float]) -> bool:
    return any(amount > limits.get(name, amount) for name, amount in amounts.items())


def _amounts(text: str) -> dict[str, float]:
    pairs = (each.partition("=") for each in text.split(","))
    return {name: float(parse_quantity(amount) or 0) for name, _, amount in pairs}
