"""The list of services and plain objects: the little that is kept of each, and its order."""

import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from reconciler.controller.events import RolloutSnapshot
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.rollout.health import traffic_served
from reconciler.rollout.progress import Gate, Phase
from reconciler.status.objects import ObjectStatus, qualified_kind
from reconciler.status.record import Status

Json = dict[str, Any]

GROUPS = ("failing", "held", "moving", "healthy")  # worst first
_FAILING = (Phase.FAILED, Phase.DEGRADED, Phase.INVALID, Phase.ROLLING_BACK, Phase.ROLLED_BACK)
_RANKS = {phase: rank for rank, phase in enumerate((*_FAILING, Phase.WAITING, Phase.PAUSED))}


class Row(NamedTuple):
    name: str
    phase: Phase
    gate: Gate
    message: str
    detail: str
    since: str
    commit: str
    revision_commit: str
    revision: str = ""
    stable: str = ""
    images: str = ""
    stage: int = 0
    stages: int = 0
    traffic: int = 0
    replicas: int = 0
    ready: int | None = None  # None for a row that Git alone has told
    kind: str = ""  # of a plain object, with its group
    peak: str = ""  # of its rollout

    @classmethod
    def of(cls, key: ServiceKey, status: Status, rollout: RolloutSnapshot | None) -> Self:
        """A status changes at milestones only, so the figures come from the rollout."""
        return cls(
            str(key),
            status.phase,
            status.gate,
            status.message,
            rollout.detail if rollout else "",
            sys.intern(status.time),
            sys.intern(status.commit),
            sys.intern(status.blamed),
            sys.intern(status.revision),
            sys.intern(status.stable_revision),
            " ".join(status.images),
            status.stage,
            status.stages,
            traffic_served(rollout.progress, rollout.observed) if rollout else status.traffic,
            rollout.service.replicas if rollout else status.replicas,
            rollout.observed.serving if rollout else None,
            peak=sys.intern(str(status.peak)),
        )

    @classmethod
    def of_object(cls, key: ObjectKey, status: ObjectStatus) -> Self:
        name, kind = f"{key.namespace}/{key.name}", sys.intern(qualified_kind(key))
        commits = status.commit, status.commit
        return cls(
            name, status.phase, Gate.NONE, status.message, "", status.time, *commits, kind=kind
        )

    @property
    def group(self) -> str:
        if self.phase == Phase.HEALTHY:
            return "healthy"
        if self.phase in _FAILING:
            return "failing"
        is_held = self.phase == Phase.PAUSED or self.gate.needs_person
        return "held" if is_held else "moving"

    def as_json(self) -> Json:
        return self._asdict() | {"group": self.group}

    def matches(self, words: list[str]) -> bool:
        parts = (self.name, self.kind, self.phase, self.message, self.images, self.revision)
        text = " ".join((*parts, self.commit, self.revision_commit)).lower()
        return all(word in text for word in words)


def worst_first(rows: Iterable[Row]) -> list[Row]:
    def place(row: Row) -> tuple[int, int, bool, bool, str, str]:
        has_its_pods = row.phase == Phase.HEALTHY and (
            row.ready is None or row.ready >= row.replicas
        )
        rank = GROUPS.index(row.group), _RANKS.get(row.phase, len(_RANKS))
        return *rank, has_its_pods, bool(row.kind), row.name, row.kind

    return sorted(rows, key=place)


def page(ordered: list[Row], search: str, group: str, start: int, count: int) -> Json:
    """A window on the rows that have every word of `search`. The counts are of every group."""
    words = search.lower().split()
    found = [row for row in ordered if row.matches(words)] if words else ordered
    counts = Counter(row.group for row in found)
    if group:
        found = [row for row in found if row.group == group]
    start = max(0, min(start, len(found) - count))
    return {
        "counts": {each: counts[each] for each in GROUPS},
        "known": len(ordered),
        "total": len(found),
        "start": start,
        "rows": [row.as_json() for row in found[start : start + count]],
    }
