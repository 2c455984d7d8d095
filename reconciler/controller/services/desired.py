"""Chooses the spec that a service is reconciled to.

That is usually the one in Git. The spec that the ServiceRollout last accepted takes its place while
Git is unreachable or the service's files are broken, while a newer revision waits for the running
rollout, and while a service that has left Git hands its routes to another.
"""

from dataclasses import dataclass, replace

from reconciler.controller.decryption.secrets import CannotDecrypt
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pruning.pruner import Pruner
from reconciler.controller.routes.conflicts import RouteConflicts
from reconciler.controller.routes.handover import RouteHandover
from reconciler.controller.service_rollout import Accepted, State
from reconciler.controller.services import restarts, statuses
from reconciler.controller.services.layout import candidates
from reconciler.controller.services.memory import Memory
from reconciler.controller.services.orphan import leave_behind
from reconciler.controller.services.singletons import Singletons
from reconciler.controller.source.git_state import GitState
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core.errors import Fetch
from reconciler.core.objects import ServiceKey
from reconciler.declarations.service import Declared
from reconciler.kube import clock
from reconciler.kube.digests import Digests
from reconciler.kube.pods import count_pods
from reconciler.render.immutable import abandoned_workload, change_of_workload, immutable_change
from reconciler.repository.pruning import Verb
from reconciler.rollout.admission import is_queued
from reconciler.rollout.intent import Intent, begin
from reconciler.rollout.observed import Observed
from reconciler.spec.resolved import Service


@dataclass(frozen=True)
class Desired:
    accepted: Accepted | None  # None for a service that has never had a good spec
    problem: str = ""  # with its documents
    declared: Declared | None = None  # None unless Git has a good spec at this moment
    queued: Service | None = None  # what Git asks for, if that waits for the running rollout
    is_leaving: bool = False  # Git has dropped it, and it is brought to rest to be left behind
    successor: ServiceKey | None = None  # that has yet to take over what Git has taken from it
    may_pass: bool = False  # another's route, a download or a key holds it, which may end by itself


class DesiredSpecs:
    def __init__(
        self,
        cluster: Cluster,
        git: GitState,
        status_writer: StatusWriter,
        digests: Digests[ServiceKey],
        pruner: Pruner,
        conflicts: RouteConflicts,
        handover: RouteHandover,
        singletons: Singletons,
    ) -> None:
        self._cluster = cluster
        self._git = git
        self._status_writer = status_writer
        self._digests = digests
        self._pruner = pruner
        self._conflicts = conflicts
        self._handover = handover
        self._singletons = singletons

    async def of(
        self, key: ServiceKey, memory: Memory, running: Accepted | None, state: State | None
    ) -> Desired | None:
        """None for a service that is to be pruned."""
        desired = await self._from_git(key, memory, running, state)
        if running and state and (handing_over := await self._handing_over(desired, running)):
            return handing_over
        if desired.declared or self._pruner.fate_of_service(key).verb not in (
            Verb.DELETE,
            Verb.KEEP,
        ):
            return desired
        last = await leave_behind(self._cluster, self._git.repository, key)
        return Desired(last, is_leaving=True) if last else None

    async def forget(self, key: ServiceKey) -> None:
        self._handover.forget(key)
        await self._digests.follow(key, ())

    async def _from_git(
        self, key: ServiceKey, memory: Memory, running: Accepted | None, state: State | None
    ) -> Desired:
        if not self._git.snapshot:  # only a commit can show that a broken file is mended
            return Desired(running, statuses.last_problem(state.journal if state else ()))
        problem = self._git.repository.problem_of(
            key, frozenset(running.sources if running else ())
        )
        if problem and problem.fetch is Fetch.PENDING:  # which is no fault to report
            return Desired(running, may_pass=True)
        if problem or not (declared := self._git.repository.services.get(key)):
            return Desired(running, str(problem or ""))
        if why := self._why_impossible(declared.service, running):
            return Desired(running, why)
        is_new = not running or _routing(running.service) != _routing(declared.service)
        if is_new and (taken := await self._conflicts.why_taken(declared)):
            return Desired(running, taken, may_pass=True)
        blame = self._git.snapshot.blames[key]
        await restarts.notice_changes(self._cluster, self._digests, memory, declared.service, state)
        declared = newest = restarts.applied(self._cluster, declared)
        if declared.service.is_rotated:  # a commit skips a freeze only for its own revision
            blame = replace(blame, unfreezes=False)
        if declared.base:
            newest = declared.to_run(self._stable_of(declared.service, state))
        if running and state and is_queued(newest.service, state.progress, clock.now()):
            return Desired(running, declared=declared, queued=newest.service)
        try:
            await self._cluster.secrets.require_for_service(self._git.repository, newest)
        except CannotDecrypt as error:
            return Desired(running, str(error), may_pass=True)
        return Desired(
            Accepted(newest.service, blame, tuple(sorted(newest.sources))), declared=declared
        )

    def _why_impossible(self, service: Service, running: Accepted | None) -> str:
        """The API server would refuse such a workload, and with it the way back."""
        if running and (why := change_of_workload(running.service, service)):
            return why
        ours = [] if running else self._cluster.owned.group(service.key)
        if why := abandoned_workload(ours, service):
            return why
        live = service.runs_in_place and self._cluster.owned.get(service.workload_key)
        change = immutable_change(live, service) if live else None
        return change[1] if change else ""

    def _stable_of(self, service: Service, state: State | None) -> str:
        if state:
            return state.progress.stable
        live = self._cluster.live(service.key)
        observed = Observed(count_pods(live, clock.now()))
        status = self._status_writer.last_known(service.key, service.revision)
        was_stable = status.stable_revision if status else ""
        return begin(Intent(service, ""), observed, candidates(live), was_stable).stable

    async def _handing_over(self, desired: Desired, running: Accepted) -> Desired | None:
        """For a service whose hosts Git has given to another, until that has them."""
        old, accepted = running.service, desired.accepted
        if desired.problem or desired.may_pass or not (accepted and self._git.snapshot):
            return None
        if desired.declared:
            new = accepted.service
            is_rerouted = new.routes != old.routes and all(
                x.port_among(new.ports) for x in old.routes
            )
            if is_rerouted and (successor := await self._handover.awaited_successor(old)):
                kept = replace(accepted, service=new.but(routes=old.routes))
                return replace(desired, accepted=kept, successor=successor)
            if is_rerouted and (why := self._handover.why_successor_is_unknown(old, new.routes)):
                return Desired(running, f"{why}, and may claim a route that this service gives up")
            return None
        if (verb := self._pruner.fate_of_service(old.key).verb) is Verb.KEEP:
            return None
        successor = await self._handover.awaited_successor(old)
        pods = count_pods(self._cluster.live(old.key), clock.now()).values()
        if successor and verb is Verb.DELETE and self._singletons.must_stop_for(old.key, successor):
            # It keeps its routes to the end, since the other knows it by them.
            stopped = replace(running, service=old.but(replicas=0, autoscaling=None))
            has_pods = any(x.wanted + x.live + x.draining + x.terminating - x.stuck for x in pods)
            return Desired(stopped, successor=successor) if has_pods else None
        if successor:
            return Desired(running, successor=successor)
        successors = self._handover.successors[old.key]
        may_go = verb is Verb.DELETE or await self._handover.has_handed_over_all(old)
        if successors and may_go and any(x.live + x.draining for x in pods):
            emptied = old.but(routes=())
            if verb is Verb.DELETE:  # or else its pods stay, for whoever calls them directly
                emptied = emptied.but(replicas=0, autoscaling=None)
            return Desired(replace(running, service=emptied), successor=min(successors))
        return None


def _routing(service: Service) -> tuple[object, ...]:
    """All that its claims depend on."""
    return service.routes, service.tagged_revisions.keys(), service.templates
