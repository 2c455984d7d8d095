"""Looks into the running controller for what is too large to keep, and only when a page asks."""

import asyncio
import time
import weakref
from dataclasses import dataclass, replace
from functools import partial

from reconciler.controller import service_rollout
from reconciler.controller.events import EventBus, ObjectEvent, RolloutSnapshot, StatusEvent
from reconciler.controller.threads import in_thread
from reconciler.controller.view import ControllerView
from reconciler.core.objects import ServiceKey
from reconciler.dashboard.history import Archive
from reconciler.dashboard.records import Records
from reconciler.dashboard.store import DashboardStore
from reconciler.kube import clock
from reconciler.kube.pods import count_pods
from reconciler.rollout.observed import Observed

MOST_PROBLEMS = 50
_RECALL_EVERY = 5.0  # seconds


@dataclass(frozen=True)
class ControllerSummary:
    """Of the controller as a whole."""

    leads: bool = False
    leader: str = ""  # who does instead
    cluster: str = ""
    branch: str = ""
    commit: str = ""
    declared: int = 0  # services in the repository
    outages: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()  # the first few
    problem_count: int = 0
    obstacle: str = ""  # why it cannot reach the Lease
    stale: int = 0  # rows that are only the last that is known
    known_at: float | None = None  # when those were true; None if nothing is known
    is_from_git: bool = False  # so `known_at` is when the status branch last changed


class LiveView:
    def __init__(self, bus: EventBus, records: Records | None = None) -> None:
        self._bus, self._store, self._records = bus, DashboardStore(), records
        self._recalling: asyncio.Task[None] | None = None
        self._recalled_at = float("-inf")
        self._term: weakref.ref[ControllerView] | None = None

    def note(self, event: StatusEvent) -> None:
        self.store.note(event)

    def note_object(self, event: ObjectEvent) -> None:
        self.store.note_object(event)

    @property
    def store(self) -> DashboardStore:
        """Each term as the leader must confirm its rows, since another has acted in between."""
        leading = self._bus.leading
        if (term := weakref.ref(leading) if leading else None) != self._term:
            self._term = term
            self._store.outdate()
        return self._store

    def catch_up(self) -> None:
        """While a page is open, Git stands in for the reconciles that this process has not made."""
        store, leading, records = self.store, self._bus.leading, self._records
        snapshot = leading.git.snapshot if leading else None
        is_whole = snapshot and not store.stale and store.services_seen >= len(snapshot.blames)
        is_due = time.monotonic() - self._recalled_at > _RECALL_EVERY
        if records and is_due and not is_whole and (not self._recalling or self._recalling.done()):
            self._recalling = asyncio.create_task(self._recall(records))

    async def _recall(self, records: Records) -> None:
        # The cached branch comes first, since the remote may be slow to answer.
        for fetch in (False, True) if records.recorded_at is None else (True,):
            read = partial(records.rows, self._bus.owner, fetch=fetch)
            if (rows := await in_thread(read)) is not None:
                self.store.fill_in(rows)
        self._recalled_at = time.monotonic()

    def standing(self) -> ControllerSummary:
        bus, records = self._bus, self._records
        recorded_at = records.recorded_at if records else None
        known_at = max(filter(None, (bus.led_until, recorded_at)), default=None)
        found = self._of_the_loop()
        return replace(
            found,
            cluster=records.settings.cluster if records else found.cluster,
            stale=len(self.store.stale),
            known_at=known_at,
            is_from_git=known_at != bus.led_until,
        )

    def _of_the_loop(self) -> ControllerSummary:
        if not (controller := self._bus.leading):
            return ControllerSummary(leader=self._bus.leader, obstacle=self._bus.outage)
        git, error = controller.git, controller.git.error
        problems = sorted(controller.problems())
        outages = []
        if error and str(error) not in problems:
            outages.append(f"Git is out of reach, so nothing new starts: {error}")
        if controller.status_writer.failures:
            outages.append("The status branch is behind. The controller's log says why.")
        if not controller.cluster.sees_the_workloads:
            outages.append("The cluster does not answer, so nothing moves and this may be stale.")
        return ControllerSummary(
            leads=True,
            cluster=controller.settings.cluster,
            branch=git.branch,
            commit=git.snapshot.commit if git.snapshot else "",
            declared=len(git.repository.services),
            outages=tuple(outages),
            problems=tuple(problems[:MOST_PROBLEMS]),
            problem_count=len(problems),
        )

    def rollout(self, key: ServiceKey) -> RolloutSnapshot | None:
        """The service as its last reconcile left it."""
        if not (controller := self._bus.leading):
            return None
        stored = controller.cluster.rollout(key)
        accepted, state = (
            service_rollout.read_accepted(stored),
            service_rollout.read_state(stored),
        )
        if not (accepted and state):
            return None
        observed = Observed(count_pods(controller.cluster.live(key), clock.now()))
        return RolloutSnapshot(accepted.service, state.progress, observed, state.runs, "")

    def archive(self, key: ServiceKey) -> Archive | None:
        if not (controller := self._bus.leading):
            return self._records.archive(key) if self._records else None
        settings, status_writer = controller.settings, controller.status_writer
        address = status_writer.address(key)
        content = status_writer.latest.read(address.path)
        return Archive(settings, address, content, status_writer.latest.tip) if content else None
