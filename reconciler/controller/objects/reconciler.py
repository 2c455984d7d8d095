"""One reconcile of a plain Kubernetes object of the repository: apply it, repair it or prune it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import structlog

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.objects.adopted_config import held_by
from reconciler.controller.objects.health import HealthReporter
from reconciler.controller.objects.jobs import JOB, PlainJobs
from reconciler.controller.pruning.pruner import Pruner
from reconciler.controller.routes import trials
from reconciler.controller.routes.conflicts import RouteConflicts
from reconciler.controller.routes.handover import RouteHandover
from reconciler.controller.routes.policy_copies import trailing
from reconciler.controller.routes.pools import original_may_serve
from reconciler.controller.service_rollout import (
    State,
    read_accepted,
    read_state,
    routes_named_by,
)
from reconciler.controller.shard import Shard
from reconciler.controller.source.git_state import GitState
from reconciler.controller.workqueue import Result
from reconciler.core import labels
from reconciler.core.exit_status import ExitStatus
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.core.ownership import service_of
from reconciler.kube import clock
from reconciler.kube.change import Change
from reconciler.kube.diff import diff
from reconciler.kube.errors import Conflict, InTheWay, Refused
from reconciler.kube.resource import NAMESPACES
from reconciler.render.layout import named_weights
from reconciler.render.pools import pools_of
from reconciler.repository.pruning import Verb
from reconciler.rollout.progress import Phase
from reconciler.routers import ROUTE_KINDS
from reconciler.routers.common.split import names_service, split
from reconciler.spec.inference_pool import PoolRef, pools_named_by
from reconciler.spec.sops import has_ciphertext
from reconciler.workloads import IN_PLACE

log = structlog.get_logger()

FOUNDATIONS = ("Namespace", "CustomResourceDefinition")  # other objects need these to exist
_RETRY_PRUNE, _RETRY_TRIAL = 5.0, 0.5


class ObjectReconciler:
    def __init__(
        self,
        cluster: Cluster,
        git: GitState,
        shard: Shard,
        pruner: Pruner,
        conflicts: RouteConflicts,
        handover: RouteHandover,
        health: HealthReporter,
    ) -> None:
        self._cluster = cluster
        self._git = git
        self._shard = shard
        self._pruner = pruner
        self._conflicts = conflicts
        self._handover = handover
        self._health = health
        self._jobs = PlainJobs(cluster, git)
        # By route, the ServiceRollouts that name it, or once did.
        self.rollouts_by_route: dict[ObjectKey, set[ObjectKey]] = {}

    def note_change(self, live: Manifest) -> None:
        self._jobs.note_change(live)
        rollout = ObjectKey.of(live)
        for route in routes_named_by(live):
            self.rollouts_by_route.setdefault(route, set()).add(rollout)
            if not self._cluster.owned.get(rollout):
                self.rollouts_by_route[route].remove(rollout)
                if not self.rollouts_by_route[route]:
                    del self.rollouts_by_route[route]

    async def reconcile(self, key: ObjectKey) -> Result:
        await self._cluster.applier.settle([key, key._replace(namespace="")])
        if held_by(self._cluster, self._git.repository, key):
            return Result(_RETRY_PRUNE)
        if key.kind in IN_PLACE and self._is_a_services(key):
            return Result(_RETRY_PRUNE if key in self._git.repository.objects else None)
        if key not in self._git.repository.objects:
            if key[:2] == JOB:
                await self._jobs.release(key)
            self._stop_following(key)
            return await self._prune(key)
        if key[:2] in ROUTE_KINDS:
            if await self._handover.holds_route(key):
                return Result(_RETRY_PRUNE)
            if taken := await self._conflicts.why_plain_route_is_taken(
                self._git.repository.objects[key]
            ):
                raise Refused(taken, 409)
        objection = await trials.try_out(self._cluster, self._git.repository.objects[key])
        if not (document := self._git.repository.objects.get(key)):
            return Result()  # it has left Git meanwhile, which brings another reconcile
        try:
            change = await self.apply(key)
        except Refused as error:
            self._health.refused(key, document, error)
            raise
        if objection and objection.status == trials.FINAL:
            return Result(_RETRY_PRUNE, exit_status=ExitStatus.WAITING, problem=str(objection))
        if objection:
            return Result(_RETRY_TRIAL, converged=False)
        if change.verb != "keep":
            log.info(change.verb, object=str(change.target))
        if change.conflict:
            log.warning(change.conflict)
        waits = key[:2] == JOB and change.conflict and change.retry_in is None
        known = self._jobs.health(document, change) if key[:2] == JOB else None
        result = await self._health.applied(document, change, known)
        delays = (each for each in (change.retry_in, result.requeue_after) if each is not None)
        return replace(
            result,
            requeue_after=min(delays, default=None),
            exit_status=ExitStatus.WAITING if waits else result.exit_status,
        )

    async def apply(self, key: ObjectKey, *, dry_run: bool = False) -> Change:
        repository, secrets = self._git.repository, self._cluster.secrets
        desired, config = repository.objects[key], repository.config.get(key)
        if config and has_ciphertext(config.content):
            desired = await secrets.object_to_apply(config, dry_run=dry_run)
        elif not dry_run:
            await secrets.require_for_object(repository, key)
        if key[:2] == JOB:
            return await self._jobs.apply(key, desired, dry_run=dry_run)
        if dig(desired, "spec", "replicas") is not None and await self._is_autoscaled(key):
            size = dig(
                self._cluster.owned.get(key),
                "spec",
                "replicas",
                default=desired["spec"]["replicas"],
            )
            desired = desired | {"spec": desired["spec"] | {"replicas": size}}
        await self._catch_up_with_other_shards(key)
        for service, state in self._services_using(key):
            if (progress := state.progress).suspended:
                return Change(key, "keep")
            weights = named_weights(state.revisions, progress.routed_weights)
            pools = pools_of(self._pool_of(service), state.revisions)
            terms = (weights, progress.header_mirror, progress.stable, pools)
            divided = split(desired, service, *terms)
            if not (
                allowed := trailing(
                    self._cluster, self._git.repository, service, desired, divided, *terms
                )
            ):
                return Change(key, "keep")
            desired = allowed
        # Git's too, since the route must not lead to a pool that is gone while a record is lost.
        known = (ServiceKey(*each[2:]) for each in self.rollouts_by_route.get(key, ()))
        users = {*known, *self._git.repository.borrowers.get(key, ())}
        if any(self._changes_pool(service, desired) for service in users):
            return Change(key, "keep")
        try:
            desired = desired if dry_run else trials.in_force(self._cluster, desired)
            return await self._cluster.applier.apply(desired, dry_run=dry_run)
        except InTheWay as error:
            # Someone else's namespace will do, if it already is all that we would make it.
            live = key.kind == "Namespace" and await self._cluster.api.get(NAMESPACES, "", key.name)
            if not live or diff(_bare(desired), _bare(live)):
                raise
            return Change(error.target, "keep")

    def _is_a_services(self, key: ObjectKey) -> bool:
        """Such a workload passes to a service and back as it is, and is never made again."""
        live = self._cluster.owned.get(key)
        return key in self._git.repository.successors or bool(live and service_of(live))

    def _services_using(self, route: ObjectKey) -> Iterator[tuple[ServiceKey, State]]:
        """By what the cluster has accepted, as a service goes on while its file is broken."""
        for key in sorted(self.rollouts_by_route.get(route, ())):
            rollout = self._cluster.owned.get(key)
            if route in routes_named_by(rollout) and (state := read_state(rollout)):
                yield ServiceKey(key.namespace, key.name), state

    def _pool_of(self, service: ServiceKey) -> PoolRef | None:
        """Git's, since a route may name the pool in the commit that adds it."""
        known = self._git.repository.services.get(service) or read_accepted(
            self._cluster.rollout(service)
        )
        return known.service.pool_ref if known else None

    def _changes_pool(self, service: ServiceKey, route: Manifest) -> bool:
        """Only the service's reconcile knows whether the user's own pool can take requests."""
        pool, is_broken = self._pool_of(service), service in self._git.repository.broken
        live = self._cluster.owned.get(ObjectKey.of(route)) if pool or is_broken else None
        if not (live and names_service(live, service, pool)):
            return False
        before, after = (pools_named_by(each, service.namespace) for each in (live, route))
        return bool((pool and pool.name in before ^ after) or (is_broken and after - before))

    async def _catch_up_with_other_shards(self, route: ObjectKey) -> None:
        """Their weights may show in the route before they do in our copy of the ServiceRollout."""
        ours, shard = self._cluster.owned, self._shard
        for key in sorted(self.rollouts_by_route.get(route, ())):
            if not shard.holds(ServiceKey(key.namespace, key.name)):
                seen = ours.get(route)
                await ours.refresh(
                    await self._cluster.api.resource(labels.API_VERSION, key.kind), key
                )
                if ours.get(route) != seen:
                    raise Conflict(f"{route} has changed since it was read")

    async def _is_autoscaled(self, key: ObjectKey) -> bool:
        with suppress(Refused):
            kind = await self._cluster.api.resource("autoscaling/v2", "HorizontalPodAutoscaler")
            await self._cluster.referenced.watch(kind)
        return bool(self._cluster.referenced.group(key))

    def _stop_following(self, key: ObjectKey) -> None:
        """Unless Git is unclear about it, as when its file is broken."""
        for each in {key, key._replace(namespace="")}:
            live = self._cluster.owned.get(each)
            fate = live and self._pruner.fate_of_object(live)
            is_held = fate and fate.verb in (Verb.HOLD, Verb.WAIT)
            if self._git.snapshot and not (is_held or self._git.repository.declaration_of(each)):
                self._health.forget(each)

    async def _prune(self, key: ObjectKey) -> Result:
        if not ((live := self._cluster.owned.get(key)) and self._pruner.is_prunable(live)):
            return Result()
        if await self._cluster.secrets.is_any_missing(self._git.repository, key.namespace):
            return Result(_RETRY_PRUNE)
        if not self._pruner.is_prunable(live):  # Git may have moved on while sops ran
            return Result()
        for service, _ in self._services_using(key):
            accepted = read_accepted(self._cluster.rollout(service))
            is_held = accepted and self._handover.why_successor_is_unknown(accepted.service)
            if is_held or (accepted and await self._handover.awaited_successor(accepted.service)):
                return Result(_RETRY_PRUNE)
        for service in self._git.repository.successors.get(key, ()):
            # A Deployment that has become a workloadRef serves until its successor does.
            serves = dig(self._cluster.rollout(service), "status", "phase") == Phase.HEALTHY
            declared = self._git.repository.services[service]
            if (pool := declared.service.pool_ref) and key in pool.keys(key.namespace):
                rollout = self._cluster.rollout(service)
                accepted, state = read_accepted(rollout), read_state(rollout)
                running = accepted.service if accepted else None
                if not serves or original_may_serve(declared.service, running, state, clock.now()):
                    return Result(_RETRY_PRUNE)
            elif not (serves or declared.stops_first):
                return Result(_RETRY_PRUNE)
        if (await self._cluster.applier.delete(live)).verb == "delete":
            log.info("prune", object=str(key))
        return Result()


def _bare(namespace: Manifest) -> Manifest:
    annotations = dig(namespace, "metadata", "annotations", default={})
    metadata = {
        "name": namespace["metadata"]["name"],
        "labels": dig(namespace, "metadata", "labels", default={}),
        "annotations": {k: v for k, v in annotations.items() if k != labels.APPLIED},
    }
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
