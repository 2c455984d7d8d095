"""Records a move: in the ServiceRollout, on the status branch, and for the observers.

The ServiceRollout is written at once. It holds a journal of the statuses that are not pushed yet,
so a kill loses none, and the status writer commits them in the background.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import structlog

from reconciler.controller.events import EventBus, RolloutSnapshot, StatusEvent
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.routes import readiness
from reconciler.controller.routes.pools import note_on_pool
from reconciler.controller.service_rollout import State
from reconciler.controller.services import restarts, statuses
from reconciler.controller.services.health import check_up
from reconciler.controller.services.observe import ReconcileInputs
from reconciler.controller.services.peak import with_peak
from reconciler.controller.services.render import Move
from reconciler.controller.services.spare_room import shown_use
from reconciler.controller.services.statuses import Reporter
from reconciler.controller.services.store import store_state
from reconciler.controller.settings import Settings
from reconciler.controller.writeback.auto_revert import AutoReverter, FailedRollout
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core.objects import ServiceKey, digest
from reconciler.core.text import one_line
from reconciler.kube.errors import Refused
from reconciler.render.layout import Layout
from reconciler.rollout.health import reported, traffic_served
from reconciler.rollout.progress import Phase, Progress
from reconciler.routers.common import split
from reconciler.spec.service import RouteRef
from reconciler.status.record import Status

log = structlog.get_logger()


@dataclass(frozen=True)
class Recorded:
    status: Status
    stores_in: float | None  # seconds, if storing was put off
    checks_in: float | None  # seconds, if its health is about to change


class Recorder:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        status_writer: StatusWriter,
        reporter: Reporter,
        reverter: AutoReverter,
        bus: EventBus,
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._status_writer = status_writer
        self._reporter = reporter
        self._reverter = reverter
        self._bus = bus
        self.saw_rollback = False  # so `--once` fails, though a revert may have mended it since

    async def state_after(self, inputs: ReconcileInputs, move: Move) -> State:
        progress, adopted = move.progress, inputs.start.adopted
        return State(
            replace(
                progress, timer=progress.timer.rounded(inputs.service.policy.progress_deadline)
            ),
            move.layout.revisions,
            await self._referenced_routes(inputs),
            inputs.runs,
            self._auto_revert(inputs, progress),
            adopted=adopted.adoption if adopted else None,
            drains=inputs.drains.record,
            succession=inputs.succession,
        )

    async def record(self, inputs: ReconcileInputs, move: Move, state: State) -> Recorded:
        service, stored, memory = inputs.service, inputs.start.state, inputs.start.memory
        key, observed = service.key, inputs.observed
        health, symptom, checks_in = await check_up(
            self._cluster, service, stored, move.progress, observed, inputs.now
        )
        state = replace(state, health=health)
        status = self._describe(inputs, state, move.layout)
        before = stored.journal if stored else self._status_writer.pending_statuses(key)
        if health.arriving and before and _goes_on(before[-1], status):
            status = before[-1].model_copy(update={"message": before[-1].summary})
        previous = before[-1] if before else self._status_writer.recorded(key)
        status = with_peak(status, previous, service, move.progress, move.layout.revisions)
        state = replace(state, journal=self._reporter.extended(key, before, status))
        detail = "; ".join(filter(None, [move.detail or symptom, *memory.apply_result.conflicts]))
        room = shown_use(service, observed, move.decision)
        stores_in = await store_state(
            self._cluster, memory, service, state, observed, detail, room, inputs.now
        )
        memory.timer = move.progress.timer

        self._status_writer.submit(key, state.journal)
        self._reverter.note_reconciled(key)
        is_news = state.journal[-1:] != before[-1:]
        rollout = RolloutSnapshot(service, state.progress, observed, state.runs, detail)
        self._bus.publish(StatusEvent(key, state.journal[-1], is_news, rollout, previous))
        if is_news:
            log.info(status.message, service=str(key), phase=str(status.phase))
            self.saw_rollback |= status.phase == Phase.ROLLED_BACK
        return Recorded(status, stores_in, checks_in)

    def record_removal(self, key: ServiceKey, state: State | None) -> None:
        self._reverter.forget(key)
        last = state.journal if state else self._status_writer.pending_statuses(key)
        recorded = self._status_writer.recorded(key)
        ours = recorded if recorded and recorded.owner == self._settings.owner else None
        previous = last[-1] if last else ours
        self._bus.publish(StatusEvent(key, None, is_news=state is not None, previous=previous))
        if previous:
            self._status_writer.submit(key, (*last, None))

    def _describe(self, inputs: ReconcileInputs, state: State, layout: Layout) -> Status:
        start, observed, blame = inputs.start, inputs.observed, inputs.start.accepted.blame
        apply_result, pin = start.memory.apply_result, inputs.service.pinned_to
        progress = state.progress
        notes: tuple[str, ...] = (
            pin and f"pinned to {pin[:10]}",
            state.auto_revert,
            "escaping: the traffic and the pods move all at once" if progress.in_emergency else "",
            observed.refusal,
            note_on_pool(layout.revisions, progress.stable, observed),
            *apply_result.notes,
            *start.memory.restart_notes,
            *inputs.drains.notes(is_moving=progress.report.phase != Phase.HEALTHY),
        )
        if start.adopted and start.adopted.revision in layout.revisions:
            notes += (start.adopted.note,)
        if inputs.succession:
            notes += (f"taking over the routes of {inputs.succession.predecessor}",)
        if start.desired.successor:
            notes += (f"handing its routes over to {start.desired.successor}",)
        if start.desired.queued:
            notes += (f"{start.desired.queued.revision} is next",)
        is_first = not (start.state.progress.stable if start.state else start.recovered.stable)
        report = reported(state.health, progress, is_first=is_first)
        status = statuses.describe(
            self._settings,
            inputs.service,
            restarts.git_revisions(self._cluster, inputs.service.key),
            blame.fingerprint,
            replace(progress, report=report),
            layout,
            inputs.problem,
            notes,
            inputs.now,
        )
        trouble = progress.timer.trouble if progress.report.phase != Phase.HEALTHY else ""
        facts = {
            "drains_by": inputs.drains.method(progress.stable or progress.revision),
            "revision_commit": blame.revision_commit if blame.revision == progress.revision else "",
            "cut_off": state.drains.cut_off,
            "traffic": traffic_served(progress, observed),
            "trouble": one_line(state.health.cause or trouble, 600),
            "stable_revision": "" if is_first and state.health.arriving else progress.stable,
        }
        return status.model_copy(update=facts)

    async def _referenced_routes(self, inputs: ReconcileInputs) -> tuple[RouteRef, ...]:
        """The routes that it names, and those that it used to name and has yet to give back."""
        found = dict.fromkeys(readiness.refs(inputs.service))
        for ref in inputs.start.state.referenced_routes if inputs.start.state else ():
            with suppress(Refused):
                live = await readiness.referenced_route(self._cluster, inputs.service.key, ref)
                if live and split.split(live, inputs.service.key, {}) != live:
                    found[ref] = None
        return tuple(found)

    def _auto_revert(self, inputs: ReconcileInputs, progress: Progress) -> str:
        start = inputs.start
        before, mode = start.state, inputs.service.policy.on_failure
        if not (progress.failure and before):
            return ""
        # Git is changed only once RolledBack is on record, or the record would never say so.
        if (
            before.auto_revert
            or mode == "none"
            or before.progress.report.phase != Phase.ROLLED_BACK
        ):
            return before.auto_revert
        if inputs.intent.only_restarts and inputs.service.is_rotated:
            return "no commit is to blame, so none is reverted"
        adopted_revision = start.adopted.revision if start.adopted else ""
        is_adopted = progress.stable == adopted_revision or inputs.observed.in_place
        if not progress.stable_commit and is_adopted:
            return "no commit describes what was adopted, so none is reverted"
        attempt = digest([progress.commit, progress.handled])
        in_git = restarts.git_revisions(self._cluster, inputs.service.key)
        revision, stable = (in_git.get(x, x) for x in (progress.revision, progress.stable))
        commit = before.journal[-1].blamed if before.journal else progress.commit
        progress = replace(progress, revision=revision, stable=stable, commit=commit)
        return self._reverter.outcome(FailedRollout(inputs.service.key, attempt, progress, mode))


def _goes_on(last: Status, status: Status) -> bool:
    """The moment for which a route waits for its gateway is not worth a commit of its own."""
    is_moving = last.phase in (Phase.PROGRESSING, Phase.ROLLING_BACK) and not last.trouble
    is_same = (last.commit, last.revision) == (status.commit, status.revision)
    return is_moving and is_same and status.phase == Phase.PROGRESSING
