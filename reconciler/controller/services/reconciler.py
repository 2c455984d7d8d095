"""Reconciles one service. `ServiceReconciler._make_move` is the place to start reading.

A reconcile is given only the service's key. It reads everything afresh, makes at most one move of
the rollout, and says when to come back. It never sleeps, so a commit, a watch event, a timer and a
restart of the controller all take the same path.
"""

from dataclasses import replace

import structlog

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.service_rollout import State, read_accepted, read_state
from reconciler.controller.services.apply import apply, noting_outage, prepare, remove_service
from reconciler.controller.services.desired import DesiredSpecs
from reconciler.controller.services.live_read import cache_was_stale
from reconciler.controller.services.memory import Memory
from reconciler.controller.services.observe import Observer, ReconcileInputs
from reconciler.controller.services.record import Recorded, Recorder
from reconciler.controller.services.render import Move, render
from reconciler.controller.services.spare_room import retry_refused_pods
from reconciler.controller.services.start import Start, Starter
from reconciler.controller.services.statuses import Reporter
from reconciler.controller.slots.slots import Slots
from reconciler.controller.source.git_state import GitState
from reconciler.controller.workqueue import Result
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core.exit_status import ExitStatus
from reconciler.core.objects import ServiceKey, dig
from reconciler.kube import clock
from reconciler.kube.errors import InTheWay
from reconciler.kube.pods import count_pods
from reconciler.rollout.admission import is_queued, takes_a_slot
from reconciler.rollout.attempt import Decision
from reconciler.rollout.deadline import TICK
from reconciler.rollout.decide import decide
from reconciler.rollout.progress import Gate, Phase

log = structlog.get_logger()

_AGAIN = Result(0, converged=False)
_RETRY_IN_THE_WAY = 10.0
_POLL = 2.0  # seconds, where no event will arrive
_EXIT_STATUS = {
    Phase.HEALTHY: ExitStatus.OK,
    Phase.ROLLING_BACK: ExitStatus.FAILED,
    Phase.ROLLED_BACK: ExitStatus.FAILED,
    Phase.FAILED: ExitStatus.FAILED,
    Phase.DEGRADED: ExitStatus.FAILED,
    Phase.INVALID: ExitStatus.INVALID,
    Phase.PROGRESSING: ExitStatus.WAITING,  # it rests only behind a pod that is stuck
    Phase.WAITING: ExitStatus.WAITING,
    Phase.PAUSED: ExitStatus.WAITING,
}


class ServiceReconciler:
    def __init__(
        self,
        cluster: Cluster,
        git: GitState,
        status_writer: StatusWriter,
        reporter: Reporter,
        specs: DesiredSpecs,
        starter: Starter,
        observer: Observer,
        slots: Slots,
        recorder: Recorder,
    ) -> None:
        self._cluster = cluster
        self._git = git
        self._status_writer = status_writer
        self._reporter = reporter
        self._specs = specs
        self._starter = starter
        self._observer = observer
        self._slots = slots
        self._recorder = recorder
        self.memories: dict[ServiceKey, Memory] = {}
        self._terminating: set[ServiceKey] = set()  # pruned, with pods yet to end

    async def reconcile(self, key: ServiceKey) -> Result:
        cluster, status_writer = self._cluster, self._status_writer
        memory = self.memories.setdefault(key, Memory())
        if not cluster.sees_the_workloads:
            memory.timer = None  # time without a watch does not count against a step
            return Result(1, converged=False)
        await cluster.applier.settle(
            x for x in cluster.applier.uncertain if x.namespace == key.namespace
        )
        rollout = cluster.rollout(key)
        running, state = read_accepted(rollout), read_state(rollout)
        if not (state or status_writer.has_read):  # which may record an earlier failure
            return Result(_POLL, status_writer.failures >= 3, ExitStatus.UNREACHABLE)
        if not (desired := await self._specs.of(key, memory, running, state)):
            return await self._prune(
                key, None if dig(rollout, "metadata", "deletionTimestamp") else state
            )
        start = await self._starter.start(key, memory, desired, running, state)
        try:
            result = await self._make_move(start) if isinstance(start, Start) else start
        except InTheWay as error:  # another controller's ServiceRollout
            log.error("refused", service=str(key), cause=str(error))
            self._reporter.record_unstarted(key, Phase.FAILED, str(error), clock.now())
            result = Result(_RETRY_IN_THE_WAY, exit_status=ExitStatus.FAILED)
        if desired.successor or desired.may_pass:
            return replace(result, requeue_after=min(_POLL, result.requeue_after or _POLL))
        return result

    async def _make_move(self, start: Start) -> Result:
        """Observe, decide, render, record, apply. Only Healthy is recorded last."""
        if not (inputs := await self._observer.observe(start)):
            return _AGAIN
        decision = self._decide(inputs)
        if not await self._may_act_on(inputs, decision):
            return _AGAIN
        move = render(inputs, decision)
        with noting_outage(inputs, move):
            state = await self._recorder.state_after(inputs, move)
            writes = await prepare(self._cluster, inputs, move)
            if move.is_healthy:  # which is claimed only once everything is written
                await apply(writes, self._git.repository, inputs, move, state)
                if writes.refusals and not inputs.observed.refusal:
                    return _AGAIN
            recorded = await self._recorder.record(inputs, move, state)
            if not move.is_healthy:  # a move is stored before it is made, so a kill loses nothing
                await apply(writes, self._git.repository, inputs, move, state)
        if turn := move.progress.timer.turn:
            self._cluster.room_uses.follow(inputs.service.key, turn)
            await retry_refused_pods(self._cluster, inputs.live, inputs.observed, turn, inputs.now)
        return self._result(inputs, move, recorded)

    def _decide(self, inputs: ReconcileInputs) -> Decision:
        """`rollout.decide`, within the policy's `maxConcurrent`."""
        service, slots, queued = inputs.service, self._slots, inputs.start.desired.queued
        intent = replace(inputs.intent, slots_are_taken=slots.are_taken(service))
        decision = decide(intent, inputs.progress, inputs.observed, inputs.now)
        policy = service.policy_name if takes_a_slot(decision.progress) else None
        slots.update_claim(service.key, policy, asks=not intent.slots_are_taken)
        if decision.progress.report.gate == Gate.TURN and intent.slots_are_taken:
            slots.wait(service)
        if queued and not is_queued(queued, decision.progress, inputs.now):
            return replace(decision, requeue_after=0)
        return decision

    async def _may_act_on(self, inputs: ReconcileInputs, decision: Decision) -> bool:
        is_stale = await cache_was_stale(
            self._cluster, inputs.service, inputs.progress, decision, inputs.observed
        )
        return not is_stale and await self._slots.secure(inputs.service.key)

    def _result(self, inputs: ReconcileInputs, move: Move, recorded: Recorded) -> Result:
        start, decision, phase = inputs.start, move.decision, recorded.status.phase
        if start.memory.apply_result != inputs.apply_result or _second_revision_is_due(
            inputs, move
        ):
            return _AGAIN
        serves_since = inputs.succession.serves_since if inputs.succession else 0
        is_taking_over = inputs.now - serves_since < inputs.service.policy.progress_deadline
        delays = (
            decision.requeue_after,
            *inputs.changes_in,
            self._observer.start_due_analyses(inputs, move.progress),
            start.memory.apply_result.retry_in,
            recorded.stores_in,
            recorded.checks_in,
            inputs.drains.requeue_after,
            start.adopted.requeue_after(inputs.observed) if start.adopted else None,
            TICK if is_taking_over else None,
        )
        rests = decision.converged or (phase == Phase.DEGRADED and not decision.scale)
        is_recorded = (recorded.stores_in, recorded.checks_in) == (None, None)
        return Result(
            requeue_after=min((delay for delay in delays if delay is not None), default=None),
            converged=rests and is_recorded and decision.requeue_after != 0 and not is_taking_over,
            exit_status=_EXIT_STATUS[phase],
        )

    async def _prune(self, key: ServiceKey, state: State | None) -> Result:
        if state:
            log.info("removing", service=str(key))
            self._terminating.add(key)
        await remove_service(self._cluster, key, state)
        del self.memories[key]  # names come and go, as those of previews do
        self._slots.forget(key)
        self._observer.forget(key)
        await self._specs.forget(key)
        self._recorder.record_removal(key, state)
        pods = count_pods(self._cluster.live(key), clock.now()).values()
        # Pods may be another controller's, so only those whose workload we deleted are waited for.
        if key in self._terminating and any(
            x.terminating > x.stuck or (state and x.live) for x in pods
        ):
            return Result(1, converged=False)
        self._terminating.discard(key)
        return Result()


def _second_revision_is_due(inputs: ReconcileInputs, move: Move) -> bool:
    """Where Git declares two revisions, the second follows as soon as the first is stable."""
    desired, service = inputs.start.desired, inputs.service
    if not desired.declared or desired.queued:
        return False
    due = desired.declared.to_run(move.progress.stable).service
    return (due.revision, due.split_percent) != (service.revision, service.split_percent)
