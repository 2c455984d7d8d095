"""Builds a service's statuses, and the journal of those that are not pushed yet."""

from collections import Counter
from collections.abc import Iterable

from reconciler.controller.events import EventBus, StatusEvent
from reconciler.controller.services.dependencies import awaited_clusters
from reconciler.controller.settings import Settings
from reconciler.controller.source.git_state import GitState
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core.objects import ServiceKey
from reconciler.core.text import one_line
from reconciler.render import roles
from reconciler.render.layout import Layout
from reconciler.rollout.gates import timestamp
from reconciler.rollout.progress import Phase, Progress
from reconciler.spec.resolved import Service
from reconciler.status.advice import advised
from reconciler.status.record import Status

# A ServiceRollout must fit in etcd. With this many statuses unpushed, a rollout holds.
FULL = 400
_LONGEST = FULL + 100
_MEANWHILE = "; meanwhile"
# What must outlast any spell in which the service cannot start.
_VERDICT = (
    "revision",
    "stable_revision",
    "stable_commit",
    "stable_since",
    "recent",
    "git_revisions",
    "after_rollback",
    "stage",
    "stages",
)


def describe(
    settings: Settings,
    service: Service,
    git_revisions: dict[str, str],
    fingerprint: str,
    progress: Progress,
    layout: Layout,
    problem: str,
    notes: Iterable[str],
    now: float,
) -> Status:
    report = progress.report
    parts = [problem + _MEANWHILE if problem else "", report.message]
    message = " ".join(filter(None, parts))
    restart = service.stamps[-1].cause if service.stamps else ""
    notes = (restart and f"a restart, as {restart}", *notes)
    message += "".join(f"; {note}" for note in notes if note and note not in message)
    new = layout.replicas.get(progress.revision, 0)
    by_role: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    for part in (each for each in roles.parts(service, layout) if each.role and each.wanted):
        by_role[part.revision == progress.revision][part.role] += part.wanted
    return Status(
        phase=Phase.INVALID if problem else report.phase,
        commit=progress.commit,
        revision=progress.revision,
        stable_revision=progress.stable,
        stage=report.stage,
        traffic=progress.traffic,
        message=one_line(message, 1500),
        time=timestamp(now),
        stages=report.stages,
        gate=report.gate,
        replicas=service.replicas,
        new_replicas=new,
        old_replicas=sum(layout.replicas.values()) - new,
        new_pods=by_role[True],
        old_pods=by_role[False],
        images=service.images,
        stable_commit=progress.stable_commit,
        stable_since=progress.stable_since,
        recent=progress.recent,
        restart=restart,
        git_revisions=git_revisions,
        after_clusters=awaited_clusters(service, settings.cluster),
        after_rollback=progress.after_rollback and service.policy.approve_after_rollback,
        fingerprint=fingerprint,
        failure=one_line(progress.failure, 700),
        order=progress.handled.get("git", ""),
        branch=settings.branch or "",
        path=settings.path,
        owner=settings.owner,
        cluster_id=settings.cluster_id,
    )


def last_problem(journal: tuple[Status, ...]) -> str:
    is_invalid = journal and journal[-1].phase == Phase.INVALID
    return journal[-1].summary.partition(_MEANWHILE)[0] if is_invalid else ""


class Reporter:
    """Hands statuses to the status writer and to the observers."""

    def __init__(
        self, settings: Settings, git: GitState, status_writer: StatusWriter, bus: EventBus
    ) -> None:
        self._settings = settings
        self._git = git
        self._status_writer = status_writer
        self._bus = bus

    def recorded(self, key: ServiceKey) -> Status | None:
        return self._status_writer.recorded(key)

    def extended(
        self, key: ServiceKey, journal: tuple[Status, ...], status: Status
    ) -> tuple[Status, ...]:
        """What is pushed leaves the journal only when it grows, so that a push causes no write."""
        last = journal[-1] if journal else self._status_writer.recorded(key)
        status = advised(self._status_writer.address(key), status, last)
        if last and last.milestone == status.milestone and last.owner == status.owner:
            return journal or (last,)
        unpushed = filter(None, self._status_writer.unrecorded(key, journal))
        return (*unpushed, status.following(last))[-_LONGEST:]

    def record_unstarted(
        self,
        key: ServiceKey,
        phase: Phase,
        why: str,
        now: float,
        predecessor: ServiceKey | None = None,
    ) -> None:
        """For a service that has no ServiceRollout to hold its journal."""
        status_writer, settings = self._status_writer, self._settings
        if (recorded := status_writer.recorded(key)) and recorded.owner != settings.owner:
            return
        pending = status_writer.pending_statuses(key)
        last = pending[-1] if pending else recorded
        if last and (last.phase, last.summary) == (phase, one_line(why)):
            self._bus.publish(StatusEvent(key, last))
        else:
            declared = self._git.repository.services.get(key)
            known = status_writer.last_known(
                predecessor or key, declared.service.revision if declared else ""
            )
            status = Status(
                **{field: getattr(known, field) for field in _VERDICT if known},
                failure=known.cause_of_failure if known else "",
                order=known.spent_order if known else "",
                phase=phase,
                commit=self._git.snapshot.commit if self._git.snapshot else "",
                message=one_line(why),
                time=timestamp(now),
                branch=settings.branch or "",
                path=settings.path,
                owner=settings.owner,
            )
            status_writer.submit(key, journal := self.extended(key, pending, status))
            self._bus.publish(StatusEvent(key, journal[-1], is_news=True, previous=last))
