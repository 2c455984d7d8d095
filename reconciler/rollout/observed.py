"""What is observed of a service's pods and routes."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from reconciler.rollout.resources import Footprint
from reconciler.rollout.room import RoomUse
from reconciler.rollout.starts import Start
from reconciler.workloads.in_place import Instance

_SERVER_FAULT = "Internal error occurred"  # as when an admission webhook is down


@dataclass(frozen=True)
class Pods:
    """One revision's pods. `wanted` is our own last write, and the rest may lag behind it."""

    wanted: int = 0
    live: int = 0  # neither draining, terminating nor finished
    ready: int = 0
    listed: int = 0  # ready, and in the endpoints that routers read
    terminating: int = 0
    stuck: int = 0  # terminating, long after their grace period
    refused: bool = False  # the API server will not create the missing pods
    unschedulable: bool = False
    trouble: str = ""  # in the cluster's own words
    draining: int = 0  # beyond `wanted`, and kept until their requests end; they can be taken back
    newest: float = 0  # when the youngest ready pod was made
    error_rate: float | None = None  # the share of their requests that they fail, if it is known
    unreachable: bool = False  # routers cannot use them, as while their endpoint picker is down
    starts: tuple[Start, ...] = ()  # one for each pod that its probes or its warm-up give time
    roles: Mapping[str, "Pods"] = field(default_factory=dict)  # what `ratio` folded into these
    capped: bool = False  # its roles may not grow to their new counts yet
    # Of a workload that always removes its highest index: the unready ones beneath a ready one.
    gaps: tuple[int, ...] = ()
    awaited_pod: str = ""  # of a group that is not whole
    unplaced: int = 0  # live, and without a node
    placed_in_part: bool = False  # a replica of several pods lacks nodes for only some of them

    @property
    def placed(self) -> int:
        return min(self.wanted, self.live - self.unplaced)

    @property
    def serving(self) -> int:
        return min(self.ready, self.wanted - bisect_left(self.gaps, self.wanted))

    def size_with(self, ready: int) -> int:
        """The smallest size at which it still has so many of its ready pods."""
        size = ready
        for index in self.gaps:
            size += index < size
        return size

    @property
    def routable(self) -> int:
        return 0 if self.unreachable else min(self.listed, self.serving)

    @property
    def is_down(self) -> bool:
        return self.unreachable or not self.serving

    @property
    def occupied(self) -> int:
        return max(self.wanted, self.live) + self.draining + self.terminating

    @property
    def caught_up(self) -> bool:
        """Our last resize has shown. Resizing only then keeps stale counts on the safe side."""
        return self.live == self.wanted or (self.refused and self.live < self.wanted)


NO_PODS = Pods()


def reason_of(trouble: str) -> str:
    """Such as `ImagePullBackOff`. What follows it differs from pod to pod."""
    return trouble.partition(" ")[0].rstrip(":")


@dataclass(frozen=True)
class HookJob:
    """A hook's."""

    state: Literal["suspended", "running", "done", "failed"]
    message: str = ""


@dataclass(frozen=True)
class InPlace:
    """A workload that runs every revision, such as a StatefulSet."""

    instances: tuple[Instance, ...] = ()  # in the order in which they are replaced
    is_stateful: bool = False
    exists: bool = True
    is_observed: bool = True  # its controller has seen our last write

    @property
    def counted(self) -> list[Instance]:
        return [each for each in self.instances if each.is_awaited and not each.surplus]

    @property
    def size(self) -> int:
        return len(self.counted)


@dataclass(frozen=True)
class Observed:
    revisions: Mapping[str, Pods] = field(default_factory=dict)
    unrouted: str = ""  # why the routers cannot yet be trusted to follow the current weights
    named: frozenset[str] | None = None  # what slow routers know of; None if none is slow
    settling: bool = False  # routers are being given their time, which is no lack of progress
    variants_drain: bool = False  # an experiment's pods still have requests in flight
    refusal: str = ""  # a write of ours that the cluster refused
    terminal: bool = False  # and that no amount of waiting will change
    may_be_lifted: bool = False  # except that the cluster's owners may, as with a change freeze
    idle: bool = False  # nobody calls, so weights need no pods
    jobs: Mapping[str, HookJob] = field(default_factory=dict)
    # By revision, and then by the name of the pod template.
    footprints: Mapping[str, Mapping[str, Footprint]] = field(default_factory=dict)
    others: tuple[RoomUse, ...] = ()  # other services' use of spare room
    in_place: InPlace | None = None

    def __getitem__(self, revision: str) -> Pods:
        return self.revisions.get(revision, NO_PODS)

    def write_rejection(self, revision: str) -> str:
        """What the cluster will not take from us, if that says nothing against `revision`."""
        pods = self[revision]
        if self.refusal:
            is_unwell = pods.ready < pods.live and not pods.refused
            return "" if is_unwell or (self.terminal and not self.may_be_lifted) else self.refusal
        return pods.trouble if pods.refused and _SERVER_FAULT in pods.trouble else ""

    def with_pods(self, revision: str, pods: Pods) -> "Observed":
        return replace(self, revisions={**self.revisions, revision: pods})

    def besides(self, revision: str) -> list[Pods]:
        return [pods for name, pods in self.revisions.items() if name != revision]

    @property
    def wanted(self) -> int:
        return sum(pods.wanted for pods in self.revisions.values())

    @property
    def serving(self) -> int:
        return sum(pods.serving for pods in self.revisions.values())

    @property
    def occupied(self) -> int:
        return sum(pods.occupied for pods in self.revisions.values())
