"""Takes note of each reconcile. This is all that the dashboard does while nobody looks at it."""

from collections import OrderedDict
from collections.abc import Mapping
from datetime import datetime

from reconciler.controller.events import ObjectEvent, RolloutSnapshot, StatusEvent
from reconciler.controller.workqueue import Key
from reconciler.core.objects import ServiceKey
from reconciler.dashboard.rows import Row, worst_first
from reconciler.dashboard.timeline import Timeline
from reconciler.kube import clock
from reconciler.rollout.progress import Phase

MOST_TRAILS = 200
SETTLED = (Phase.HEALTHY, Phase.ROLLED_BACK, Phase.FAILED)


class DashboardStore:
    def __init__(self) -> None:
        self.rows: dict[Key, Row] = {}
        self.timelines: OrderedDict[ServiceKey, Timeline] = (
            OrderedDict()
        )  # the last to move is last
        self.stale: set[Key] = set()  # rows that no reconcile of this term has confirmed
        self.edition = 0  # grows with every change
        self._ordered: list[Row] | None = None

    def note(self, event: StatusEvent) -> None:
        key, status, rollout = event.key, event.status, event.rollout
        self._set(key, Row.of(key, status, rollout) if status else None)
        if not status:
            self.timelines.pop(key, None)
        elif rollout:
            self._follow(key, rollout, status.time if event.is_news else "")

    def note_object(self, event: ObjectEvent) -> None:
        self._set(event.key, Row.of_object(event.key, event.status) if event.status else None)

    @property
    def services_seen(self) -> int:
        """In this term."""
        return sum(not row.kind and key not in self.stale for key, row in self.rows.items())

    def _set(self, key: Key, row: Row | None) -> None:
        self.stale.discard(key)
        if row != self.rows.get(key):
            self.edition, self._ordered = self.edition + 1, None
            if row:
                self.rows[key] = row
            else:
                del self.rows[key]

    def outdate(self) -> None:
        """The rows stay, as the last that is known."""
        self.stale = set(self.rows)
        self.timelines.clear()
        self.edition += 1

    def fill_in(self, recorded: Mapping[Key, Row]) -> None:
        """From Git, where nothing newer is known. Git may lag behind our own last term."""
        gone = self.stale - recorded.keys()
        newer = {
            key: row
            for key, row in recorded.items()
            if key not in self.rows or (key in self.stale and row.since > self.rows[key].since)
        }
        if gone or newer:
            self.rows = {key: row for key, row in self.rows.items() if key not in gone} | newer
            self.stale = (self.stale - gone) | newer.keys()
            self.edition, self._ordered = self.edition + 1, None

    @property
    def ordered(self) -> list[Row]:
        if self._ordered is None:
            self._ordered = worst_first(self.rows.values())
        return self._ordered

    def _follow(self, key: ServiceKey, rollout: RolloutSnapshot, milestone_at: str) -> None:
        timeline, revision, now = self.timelines.get(key), rollout.progress.revision, clock.now()
        is_settled = rollout.progress.report.phase in SETTLED
        if not timeline or timeline.is_over or timeline.revision != revision:
            if is_settled:
                if timeline:
                    timeline.is_over = True
                return
            began = datetime.fromisoformat(milestone_at).timestamp() if milestone_at else now
            timeline = self.timelines[key] = Timeline(revision, began)
        timeline.is_over = is_settled
        if timeline.note(rollout, now):
            self.edition += 1
            self.timelines.move_to_end(key)
        if len(self.timelines) > MOST_TRAILS:
            self.timelines.popitem(last=False)
