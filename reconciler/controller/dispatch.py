"""The controller of one term as the leader: it builds the reconcilers, and feeds them keys.

A commit, a watch event and a status push each only put keys on the work queue. `reconcile` then
hands each key to the reconciler of its kind: `services/`, `objects/` or `experiments/`.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import structlog

from reconciler.controller import service_rollout
from reconciler.controller.analysis_runner import AnalysisRunner
from reconciler.controller.autoscaling.scalers import Scalers
from reconciler.controller.changed_keys import ChangedKeys
from reconciler.controller.events import EventBus
from reconciler.controller.experiments.reconciler import ExperimentReconciler
from reconciler.controller.history.lookups import Lookups
from reconciler.controller.informers.cluster import Cluster, scale_target, subject_of
from reconciler.controller.objects.health import HealthReporter
from reconciler.controller.objects.reconciler import FOUNDATIONS, ObjectReconciler
from reconciler.controller.pods.scraper import Scraper
from reconciler.controller.pruning.pruner import STATUS_PATIENCE, Pruner
from reconciler.controller.resync import Resync
from reconciler.controller.routes.conflicts import RouteConflicts
from reconciler.controller.routes.handover import RouteHandover
from reconciler.controller.scope import Scope, SharedObjects
from reconciler.controller.services.dependencies import Dependencies
from reconciler.controller.services.desired import DesiredSpecs
from reconciler.controller.services.intent import Intents
from reconciler.controller.services.observe import Observer
from reconciler.controller.services.reconciler import ServiceReconciler
from reconciler.controller.services.record import Recorder
from reconciler.controller.services.recovery import Recovery
from reconciler.controller.services.singletons import Singletons
from reconciler.controller.services.start import Starter
from reconciler.controller.services.statuses import Reporter
from reconciler.controller.settings import Settings
from reconciler.controller.slots.shared import SharedSlots
from reconciler.controller.slots.slots import Slots
from reconciler.controller.source.branch import Snapshot, SourceBranch
from reconciler.controller.source.git_state import GitState
from reconciler.controller.threads import in_thread
from reconciler.controller.workqueue import Key, Priority, Result, WorkQueue
from reconciler.controller.writeback.auto_revert import AutoReverter
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core import labels
from reconciler.core.errors import BadInput, Fetch, Unreachable
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey
from reconciler.core.ownership import job_of_receipt, service_of
from reconciler.experiment.manifests import experiment_of
from reconciler.kube.digests import Digests
from reconciler.kube.errors import Conflict, Refused
from reconciler.spec.experiment import RUN_KIND
from reconciler.status.commits import Where
from reconciler.status.record import Address

log = structlog.get_logger()


class Controller:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        tasks: asyncio.TaskGroup,
        bus: EventBus,
        source: SourceBranch,
    ) -> None:
        self.settings, self.cluster, self.git = settings, cluster, GitState(source)
        self.queue = WorkQueue()
        self.owner_is_known = asyncio.Event()  # ends a term that began with a guessed owner id
        self._fetching = asyncio.Lock()
        self._foundations_applied = asyncio.Event()  # those are Namespaces and CRDs
        self._foundations_applied.set()
        self._shared = SharedObjects(settings.shard, self._look_at_object)
        api, git, enqueue = cluster.api, self.git, self.queue.add

        # These work in the background, and queue a key when they have something for it.
        self.status_writer = statuses = StatusWriter(settings, self._status_changed, api.may_write)
        self.reverter = AutoReverter(settings, source, statuses, enqueue)
        self._analyses = AnalysisRunner(api, tasks, enqueue)
        self._scalers = Scalers(api, tasks, enqueue, settings.activators_home)
        self._digests = Digests[ServiceKey](api, tasks, enqueue)
        self._scraper = Scraper(api, tasks, enqueue)
        shared_slots = SharedSlots(api, settings) if settings.shard.of > 1 else None
        taken = partial(service_rollout.slots_taken, cluster.owned, settings.shard)
        self.slots = Slots(taken, enqueue, shared_slots)

        self.pruner = pruner = Pruner(settings, cluster, git, statuses)
        reporter = Reporter(settings, git, statuses, bus)
        conflicts = RouteConflicts(cluster, git, statuses, pruner)
        handover = RouteHandover(cluster, git, settings.shard)
        singletons = Singletons(cluster, git, statuses, reporter, pruner)
        recovery = Recovery(cluster, git, statuses)
        self._dependencies = Dependencies(
            settings, git, statuses, Lookups(settings, source, statuses)
        )
        intents = Intents(cluster, statuses, self._dependencies)
        self.recorder = Recorder(settings, cluster, statuses, reporter, self.reverter, bus)
        self.services = ServiceReconciler(
            cluster,
            git,
            statuses,
            reporter,
            DesiredSpecs(
                cluster, git, statuses, self._digests, pruner, conflicts, handover, singletons
            ),
            Starter(cluster, git, reporter, handover, singletons, recovery),
            Observer(
                settings,
                cluster,
                git,
                intents,
                recovery,
                self._scalers,
                self._scraper,
                self._analyses,
            ),
            self.slots,
            self.recorder,
        )
        health = HealthReporter(settings, cluster, git, statuses, bus)
        self.objects = ObjectReconciler(
            cluster, git, settings.shard, pruner, conflicts, handover, health
        )
        self.experiments = ExperimentReconciler(
            settings, cluster, git, statuses, pruner, self._analyses
        )
        self.scope = Scope(settings, cluster, git, statuses, reporter, bus)
        self._changes = ChangedKeys(settings, cluster, git, statuses, self.queue)

        cluster.owned.subscribe(self._owned_changed)
        cluster.pods.subscribe(self._pods_changed)
        cluster.referenced.subscribe(self._referenced_changed)
        cluster.room_uses.wake = enqueue
        self.resync = Resync(cluster, self.queue)

    async def reconcile(self, key: Key) -> Result:
        await self._foundations_applied.wait()
        if not await self.resync.catches_up_with(key):
            return Result(1, converged=False)
        if not await self.scope.is_in_shard(key):
            self._analyses.stop(key)  # of a stage's experiment that has just gone
            return Result()
        if refused := self.scope.refuse_if_outside(key):
            return refused
        if isinstance(key, ServiceKey):
            return await self.services.reconcile(key)
        if self._shared.may_be_ahead(key):
            return Result()
        if (key.group, key.kind) == (labels.GROUP, RUN_KIND):
            return await self.experiments.reconcile(key)
        return await self.objects.reconcile(key)

    def close(self) -> None:
        for worker in (self._analyses, self._scalers, self._digests, self._scraper):
            worker.close()

    async def fetch(self) -> None:
        """If this fails, nothing new starts, and the rest goes on as it was accepted."""
        try:
            async with self._fetching:
                with self._shared.catching_up():
                    if snapshot := await self.fetch_new_snapshot():
                        if self.settings.owner_is_guess and not snapshot.repository.is_empty:
                            self.owner_is_known.set()
                        else:
                            await self._publish(snapshot)
        except (BadInput, Unreachable) as error:
            if str(error) != str(self.git.error):
                log.error("cannot read the repository", cause=str(error))
            self.git.error = error
        except Exception:
            # A commit that trips the reader must not stop the rollouts that are running.
            log.exception("cannot read the repository")
            self.git.error = BadInput("the newest commit cannot be read; see the controller's log")
        else:
            self.git.error = None
            self.status_writer.saw_branches(self.git.source.branches)

    async def fetch_new_snapshot(self) -> Snapshot | None:
        source, before = self.git.source, self.git.snapshot
        blames = {} if before else dict(service_rollout.blames(self.cluster.owned))

        def read() -> Snapshot | None:
            with source.lock:
                source.fetcher.retry()
                tip = source.fetch()
                is_known = before and source.is_current(before, tip)
                return None if is_known else source.read(tip, before, blames)

        return await in_thread(read)

    def report_problems(self) -> None:
        if self.git.snapshot:
            self.status_writer.report_problems(self.problems())

    def problems(self) -> Iterator[str]:
        yield from filter(None, (result.problem for result in self.queue.results.values()))
        if self.settings.shard.is_first:
            yield from self._problems_of_the_repository()

    def _problems_of_the_repository(self) -> Iterator[str]:
        yield from (str(x) for x in self.git.repository.problems if x.fetch is not Fetch.PENDING)
        if isinstance(self.git.error, BadInput):
            yield str(self.git.error)
        yield from self.pruner.problems()

    async def _publish(self, snapshot: Snapshot) -> None:
        """Every shard applies Namespaces and CRDs first, as no pod may start before them."""
        if affects_pruning := self.pruner.is_affected(snapshot):
            await self.pruner.list_other_shards(snapshot)
        objects = self._changes.take_up(snapshot, affects_pruning=affects_pruning)
        had_mass_deletion = self.pruner.deletions.of
        if affects_pruning:
            self.pruner.survey()
        for problem in self.problems():
            log.error(problem)
        self._foundations_applied.clear()
        try:
            if self.pruner.deletions.of and not had_mass_deletion:
                # The held deletion is committed first. After a restart, the objects that this
                # commit adds would make it look like a small share, and it would go ahead.
                self.report_problems()
                await self.status_writer.catch_up(STATUS_PATIENCE)
            for key in objects:
                if key.kind in FOUNDATIONS:
                    with suppress(Conflict, Refused, Unreachable):  # its own reconcile tries again
                        await self.objects.apply(key)
        finally:
            self._foundations_applied.set()

    def _look_at_object(self, live: ObjectKey) -> None:
        self.queue.add(self.git.repository.declaration_of(live) or live)

    def _owned_changed(self, live: Manifest) -> None:
        key = ObjectKey.of(live)
        subject = subject_of(live) or self.git.repository.declaration_of(key) or key
        self.queue.add(
            subject, Priority.URGENT if service_rollout.is_urgent(live) else Priority.NEWS
        )
        if experiment := experiment_of(live):  # that of a stage wakes its service as well
            self.queue.add(experiment)
        self._shared.note_change(key)
        self.objects.note_change(live)
        if job := job_of_receipt(live):
            self.queue.add(job)
        for route in service_rollout.routes_named_by(live):
            if route in self.git.repository.objects:
                self.queue.add(route)

    def _pods_changed(self, live: Manifest) -> None:
        if service := service_of(live):
            self.queue.add(service)

    def policies_changed(self, service: ServiceKey) -> None:
        for each in (service, *self.cluster.policy_watchers.pop(service)):
            if self.cluster.rollout(each):
                self.queue.add(each)

    def look_at_services(self) -> None:
        for service in self.services.memories:
            self.queue.add(service, Priority.SWEEP)

    def _referenced_changed(self, live: Manifest) -> None:
        if target := scale_target(live):
            self.queue.add(target)
        self.cluster.claims.note_change(ObjectKey.of(live))
        for service in self.cluster.route_watchers.pop(ObjectKey.of(live)):
            self.queue.add(service)

    def _status_changed(self, address: Where, is_settled: bool) -> None:
        if address.cluster == self.settings.cluster and not is_settled:
            if isinstance(address, Address):
                self.queue.add(address.service)
            else:
                self._look_at_object(address.key)
        for service in self._dependencies.watchers.pop(address):
            self.queue.add(service)
