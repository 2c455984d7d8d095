"""What a pod asks of a node."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from reconciler.core.objects import Manifest, dig
from reconciler.core.quantity import parse_quantity
from reconciler.spec.resolved import containers

# Devices and slices of them, but not a share of their memory, such as `nvidia.com/gpumem`.
_GPU = re.compile(r".*/(v?gpu(\.shared)?|mig-.*)|gpu\.intel\.com/(i915|xe)")
_PLACEMENT = (
    "affinity",
    "nodeName",
    "nodeSelector",
    "resourceClaims",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
)

Requests = Counter[str]  # in thousandths, by the resource's name


class Resources(NamedTuple):
    cpu: float = 0  # cores
    memory: float = 0  # bytes
    gpus: float = 0

    @staticmethod
    def of(asked: Requests) -> "Resources":
        gpus = sum(amount for name, amount in asked.items() if _GPU.fullmatch(name))
        return Resources(asked["cpu"] / 1000, asked["memory"] / 1000, gpus / 1000)

    def __str__(self) -> str:
        unit, size = ("GiB", 2**30) if self.memory >= 2**30 else ("MiB", 2**20)
        amounts = {"CPU": self.cpu, unit: round(self.memory / size, 1), "GPU": self.gpus}
        return ", ".join(f"{amount:.12g} {name}" for name, amount in amounts.items() if amount)


@dataclass(frozen=True)
class Footprint:
    """What one pod takes, and where it may run."""

    requests: Requests
    limits: Requests
    placement: Manifest
    group_size: int = 1  # of the replica that it is part of

    @staticmethod
    def of(template: Manifest, group_size: int = 1) -> "Footprint":
        spec, every = template["spec"], containers(template)
        limits = (_amounts(dig(each, "resources", "limits", default={})) for each in every)
        placement = {field: spec[field] for field in _PLACEMENT if spec.get(field)}
        ports = {port.get("hostPort") for each in every for port in each.get("ports", [])} - {None}
        placement["hostPorts"] = ports
        return Footprint(pod_requests(spec), sum(limits, Counter()), placement, group_size)

    @property
    def node_selector(self) -> Mapping[str, str]:
        return dict(self.placement.get("nodeSelector", {}))

    def amount(self, name: str) -> int:
        """Of a resource, as the scheduler or a quota names it."""
        kind, _, resource = name.partition(".")
        return self.limits[resource] if kind == "limits" else self.requests[name]


def pod_requests(spec: Manifest) -> Requests:
    """As the scheduler counts: sidecars add up, and an init container needs its room alone."""
    sidecars: Requests = Counter()
    starting: Requests = Counter()
    for container in spec.get("initContainers", []):
        if container.get("restartPolicy") == "Always":
            sidecars += _of(container)
        else:
            starting |= sidecars + _of(container)
    total = starting | sum(map(_of, spec["containers"]), sidecars)
    return +Counter({**total, **_of(spec)})


def _of(holder: Manifest) -> Requests:
    asked = {
        **dig(holder, "resources", "limits", default={}),  # a missing request is its limit
        **dig(holder, "resources", "requests", default={}),
    }
    return _amounts(asked)


def _amounts(asked: Manifest) -> Requests:
    return Counter(
        {name: int((parse_quantity(q) or Decimal()) * 1000) for name, q in asked.items()}
    )
