"""Gathers all that `rollout.decide` needs to know about one service.

`decide` is pure, so every fact reaches it as a value: what Git and people ask for (the Intent), how
far the rollout has come (the Progress), and what runs (the Observed). Pods and routes come from the
informer caches, and verdicts from the analyses that run in the background.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from reconciler.controller.analysis_runner import AnalysisRunner, Runs
from reconciler.controller.autoscaling.scalers import Scalers
from reconciler.controller.autoscaling.sizing import Sizing, sizing, stored_size
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pods.drains import Drains
from reconciler.controller.pods.groups import of_groups
from reconciler.controller.pods.instances import sized_by_nodes, with_instances
from reconciler.controller.pods.min_ready import without_young_pods
from reconciler.controller.pods.orphans import with_orphans
from reconciler.controller.pods.scraper import Scraper
from reconciler.controller.routes import readiness
from reconciler.controller.routes.gateways import why_no_header_or_mirror
from reconciler.controller.routes.handover import advance_handover
from reconciler.controller.routes.pools import observe_pools
from reconciler.controller.service_rollout import Succession
from reconciler.controller.services import restarts, roles
from reconciler.controller.services.analyses import (
    analysis_requests,
    judged_error_rate,
    verdicts_of,
)
from reconciler.controller.services.hooks import observe_jobs
from reconciler.controller.services.in_place import recorded_revisions
from reconciler.controller.services.intent import Intents, progress_of
from reconciler.controller.services.layout import layout_of, running_revisions
from reconciler.controller.services.recovery import Recovery
from reconciler.controller.services.spare_room import with_room
from reconciler.controller.services.stage_experiment import (
    experiment_verdicts,
    variants_with_traffic,
)
from reconciler.controller.services.start import Start
from reconciler.controller.services.tags import tag_targets
from reconciler.controller.settings import Settings
from reconciler.controller.source.git_state import GitState
from reconciler.controller.writes import ApplyResult
from reconciler.core.objects import Manifest, ServiceKey
from reconciler.declarations.service import Declared
from reconciler.draining.record import DrainRecord
from reconciler.kube import clock
from reconciler.kube.pods import count_pods
from reconciler.render.layout import Layout
from reconciler.render.revision import Revision
from reconciler.rollout.intent import Intent
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Phase, Progress
from reconciler.rollout.sizing import size_in_use
from reconciler.rollout.step import Scale
from reconciler.spec.resolved import Service


@dataclass(frozen=True, kw_only=True)
class ReconcileInputs:
    start: Start
    now: float
    intent: Intent
    progress: Progress
    observed: Observed
    live: list[Manifest]  # the service's objects, with its pods and endpoints
    revisions: Mapping[str, Revision]
    sizing: Sizing
    drains: Drains
    runs: Runs
    succession: Succession | None
    problem: str  # with its documents
    apply_result: ApplyResult  # of the reconcile before
    takes_over_a_pool: bool = False
    changes_in: tuple[float | None, ...] = ()  # seconds until time alone changes something of this

    @property
    def service(self) -> Service:
        """With the replica count in use, which an autoscaler may have chosen."""
        return self.intent.service

    @property
    def declared(self) -> Declared | None:
        declared = self.start.desired.declared
        return declared and declared.at(self.service.revision)

    def layout(self, progress: Progress, scale: Scale | None = None) -> Layout:
        """Which revisions exist at `progress`, with how many pods and how much traffic."""
        adopted, succession = self.start.adopted, self.succession
        layout = layout_of(self.service, progress, self.observed, self.revisions, scale)
        # The Service of the user's own picker selects the copies too, so none may lack pods.
        podless = (x for x in layout.revisions if not self.observed[x].ready)
        return replace(
            layout,
            idle_pickers=frozenset(podless if self.takes_over_a_pool else ()),
            proxying=self.sizing.proxying,
            tags=tag_targets(self.service, progress, self.observed, layout, self.live),
            adopted=adopted.revision if adopted else "",
            is_draining=self.drains.is_draining,
            is_routed=not succession or bool(succession.serves_since),
        )


class Observer:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        git: GitState,
        intents: Intents,
        recovery: Recovery,
        scalers: Scalers,
        scraper: Scraper,
        analysis_runner: AnalysisRunner,
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._git = git
        self._intents = intents
        self._recovery = recovery
        self._scalers = scalers
        self._scraper = scraper
        self._analysis_runner = analysis_runner

    async def observe(self, start: Start) -> ReconcileInputs | None:
        """None if Git's history had to be read, after which the caches must be read afresh."""
        cluster, service, memory = self._cluster, start.accepted.service, start.memory
        memory.follow(service.fingerprint)
        now, apply_result = clock.now(), memory.apply_result
        problem = self._intents.problem(start)
        live = cluster.live(service.key)
        live = start.adopted.seen_in(live) if start.adopted else live
        revisions = running_revisions(live, start.state.revisions if start.state else {})
        if start.recovered.rebuilt:
            revisions[start.recovered.stable] = start.recovered.rebuilt

        observed = await self._workloads(start, live, apply_result, now)
        revisions = roles.at_todays_sizes(service, revisions, observed)
        if service.runs_in_place:
            revisions |= await recorded_revisions(cluster, service, live, revisions)
        intent = self._intents.of(start, problem)
        size = stored_size(rollout := cluster.rollout(service.key), service, observed)
        progress = progress_of(
            start, replace(intent, service=service.but(replicas=size)), observed, live
        )
        sized = sizing(
            self._scalers,
            rollout,
            service,
            progress,
            observed,
            live,
            self._settings.activators_home,
        )
        if service.autoscaling:
            service = service.but(replicas=size_in_use(sized.chosen, intent, progress, now))
        if service.runs_in_place:
            observed = await with_instances(cluster, service, progress, observed, live, now)
            service = sized_by_nodes(service, observed)
        only_restarts = service.code == restarts.code_of(progress.stable, revisions)
        intent = replace(intent, service=service, only_restarts=only_restarts)
        if await self._intents.look_up(intent, progress, now):
            return None
        observed = replace(observed, idle=not sized.chosen)
        if (declared := start.desired.declared) and (stable := revisions.get(progress.stable)):
            await self._recovery.find_lost_config(
                memory, declared.at(service.revision), progress, stable
            )
        is_routed = not start.succession or bool(start.succession.serves_since)
        revisions, observed, takes_over_a_pool = await observe_pools(
            cluster, service, progress.stable, revisions, observed, is_routed=is_routed
        )
        succession = start.succession and advance_handover(
            start.succession, progress, observed, service.replicas, now
        )

        delay = await readiness.router_delay(cluster, service)
        observed, min_ready_in = without_young_pods(observed, service, progress, live, delay, now)
        observed = roles.in_replicas(service, revisions, progress, observed, live)
        observed = await with_room(cluster, service, progress, observed, revisions)
        if obstacle := await why_no_header_or_mirror(cluster, service, progress):
            observed = replace(observed, refusal=obstacle, terminal=True)
        inputs = ReconcileInputs(
            start=start,
            now=now,
            intent=intent,
            progress=progress,
            observed=observed,
            live=live,
            revisions=revisions,
            sizing=sized,
            drains=await self._drains(start, service, progress, revisions, live, delay, now),
            runs=start.state.runs if start.state else {},
            succession=succession,
            problem=problem,
            apply_result=apply_result,
            takes_over_a_pool=takes_over_a_pool,
            changes_in=(min_ready_in,),
        )
        return self._with_verdicts(await self._with_routes(inputs, is_slow=bool(delay)))

    def start_due_analyses(self, inputs: ReconcileInputs, progress: Progress) -> float | None:
        """For after the move. Returns the seconds until the next measurement is due."""
        wanted = {} if progress.suspended else analysis_requests(inputs.service, progress)
        return self._analysis_runner.dispatch(inputs.service.key, wanted, inputs.runs, inputs.now)

    def forget(self, key: ServiceKey) -> None:
        self._intents.forget(key)
        self._cluster.route_watchers.forget(key)
        self._cluster.policy_watchers.forget(key)
        self._scraper.follow(key, {})
        self._analysis_runner.stop(key)
        self._scalers.stop(key)

    async def _workloads(
        self, start: Start, live: list[Manifest], apply_result: ApplyResult, now: float
    ) -> Observed:
        service, adopted = start.accepted.service, start.adopted.revision if start.adopted else ""
        before = start.state.progress if start.state else None
        pods = count_pods(live, now)
        if not service.runs_in_place:
            groups = await of_groups(self._cluster, start.memory.group_crashes, live, pods)
            singles = {name: each for name, each in pods.items() if name not in groups}
            pods |= await with_orphans(self._cluster, service.key, singles, adopted) | groups
        return Observed(
            pods,
            jobs=await observe_jobs(self._cluster, service, before, now),
            refusal=apply_result.refusal,
            terminal=apply_result.terminal,
            may_be_lifted=apply_result.may_be_lifted,
        )

    async def _drains(
        self,
        start: Start,
        service: Service,
        progress: Progress,
        revisions: Mapping[str, Revision],
        live: list[Manifest],
        router_delay: float,
        now: float,
    ) -> Drains:
        record = start.state.drains if start.state else DrainRecord()
        if progress.revision != service.revision and not progress.suspended:
            record = replace(record, cut_off=0)
        live = [*live, *await variants_with_traffic(self._cluster, service.key, progress)]
        drains = Drains(
            self._scraper, start.memory.drains, service, revisions, live, record, router_delay, now
        )
        await drains.discover_request_metrics(
            converged=len(revisions) == 1 and progress.report.phase == Phase.HEALTHY
        )
        return drains

    async def _with_routes(self, inputs: ReconcileInputs, *, is_slow: bool) -> ReconcileInputs:
        """Adds whether the routers follow the stored weights yet."""
        observed, progress = inputs.observed, inputs.progress
        layout, settles_in = inputs.layout(progress), None
        has_others = len(observed.revisions.keys() | layout.revisions.keys()) > 1
        if has_others or progress.experiment or inputs.succession:
            unrouted, settles_in = await readiness.why_unrouted(
                self._cluster,
                self._git.repository,
                inputs.start.memory.routes_unchanged_since,
                inputs.service,
                layout,
                forward=progress.under_way,
                has_pods=bool(observed[inputs.service.revision].serving),
            )
            settling = observed.settling or (is_slow and settles_in is not None)
            observed = replace(observed, unrouted=unrouted, settling=settling)
        if is_slow and observed.named is None:
            in_use = {*progress.weights, progress.stable, *observed.revisions}
            observed = replace(
                observed, named=frozenset(in_use if observed.unrouted else layout.revisions)
            )
        is_ending = bool(progress.experiment and progress.experiment.state == "ending")
        if inputs.drains.awaits_variants(is_ending=is_ending, is_routed=not observed.unrouted):
            observed = replace(observed, variants_drain=True)
        inputs = replace(inputs, observed=observed, changes_in=(*inputs.changes_in, settles_in))
        if inputs.succession and inputs.succession.serves_since and not observed.unrouted:
            held_until = self._intents.held_until(
                replace(inputs.start, succession=None), inputs.problem
            )
            return replace(
                inputs, succession=None, intent=replace(inputs.intent, held_until=held_until)
            )
        return inputs

    def _with_verdicts(self, inputs: ReconcileInputs) -> ReconcileInputs:
        service, progress, observed = inputs.service, inputs.progress, inputs.observed
        requests = analysis_requests(service, progress)
        runs = self._analysis_runner.collect(service.key, requests, inputs.runs, inputs.now)
        verdicts = verdicts_of(service, progress, runs, inputs.now)
        verdicts |= experiment_verdicts(service, progress, inputs.live)
        for name, pods in observed.revisions.items():
            rate = inputs.drains.error_rate(name)
            if rate is None and name == progress.revision:
                rate = judged_error_rate(service, progress, runs)
            observed = observed.with_pods(name, replace(pods, error_rate=rate))
        intent = replace(inputs.intent, verdicts=verdicts)
        return replace(inputs, intent=intent, observed=observed, runs=runs)
