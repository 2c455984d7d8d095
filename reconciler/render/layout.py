"""Which revisions a service has at one step, and how pods and traffic are divided among them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from reconciler.core.header_mirror import NO_HEADER_MIRROR, HeaderMirrorRouting
from reconciler.render.proxying import Proxying
from reconciler.render.revision import Revision
from reconciler.workloads.in_place import Update


@dataclass(frozen=True)
class Layout:
    revisions: Mapping[str, Revision]
    replicas: Mapping[str, int]
    weights: Mapping[str, int]
    selected: str
    stable: str
    header_mirror: HeaderMirrorRouting = NO_HEADER_MIRROR
    proxying: Proxying | None = None
    candidate: str = ""  # the revision that is rolling out, unless it has failed
    tags: Mapping[str, str] = field(default_factory=dict)  # the revision that each leads to now
    adopted: str = ""  # the revision whose workload we did not make
    draining: Mapping[str, int] = field(default_factory=dict)  # surplus pods, by `part_name`
    still_called: Mapping[str, Collection[str]] = field(default_factory=dict)  # roles, by revision
    # By revision, the most pods of each role, while the budget has no room for its new counts.
    caps: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    is_draining: bool = False  # some pod has been withdrawn, and all others are labelled
    is_routed: bool = True  # not while another service still has to serve its hosts
    idle_pickers: frozenset[str] = frozenset()  # the revisions whose picker must not run yet
    update: Update | None = None  # of a workload that runs in place

    @property
    def busiest(self) -> str:
        """Of the revisions that have ports."""
        names = (name for name, revision in self.revisions.items() if revision.ports)
        return max(names, key=lambda name: self.weights.get(name, 0), default="")

    @property
    def named_weights(self) -> dict[str, int]:
        return named_weights(self.revisions, self.weights)


def named_weights(revisions: Mapping[str, Revision], weights: Mapping[str, int]) -> dict[str, int]:
    """Routes name a revision from before its first pod until after its last.

    A cloud load balancer registers pods only for a Service that a route names, and drops the
    connections to those of one that no route names any more.
    """
    return {name: 0 for name, revision in revisions.items() if revision.ports} | dict(weights)
