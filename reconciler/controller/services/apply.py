"""Writes one move to the cluster, in an order that drops no request.

    attached policies -> Services and routes -> workloads -> pods' labels
        -> hooks and experiments -> prune

A write that the API server refuses is noted and the others go on, so that it cannot block a
rollback. After a refusal no new revision grows, and nothing is pruned.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import structlog

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pods.drains import DrainMemory
from reconciler.controller.pods.writes import PodWrites, add_slices, edit_pod, prune_slices
from reconciler.controller.routes import readiness, trials
from reconciler.controller.routes.policy_copies import PolicyCopies
from reconciler.controller.service_rollout import KIND, State
from reconciler.controller.services.hooks import is_kept, unlabel_finished_pods, write_hooks
from reconciler.controller.services.in_place import write_workload
from reconciler.controller.services.observe import ReconcileInputs
from reconciler.controller.services.render import Move
from reconciler.controller.services.stage_experiment import experiment_runs, is_current_run
from reconciler.controller.services.store import store_spec
from reconciler.controller.writes import RETRY_REFUSED, ApplyResult, Writes
from reconciler.core.errors import Unreachable
from reconciler.core.names import ledger_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey
from reconciler.core.ownership import is_applied, revision_of, service_of
from reconciler.core.text import one_line
from reconciler.draining import marks
from reconciler.kube.errors import Conflict, Refused
from reconciler.render import attached
from reconciler.render.revision import config_copies
from reconciler.render.roles import parts
from reconciler.render.workloads import workloads
from reconciler.repository.repository import Repository
from reconciler.rollout.deadline import REPORT_TROUBLE_AFTER
from reconciler.routers.common import status
from reconciler.routers.common.claims import claims_of
from reconciler.spec.experiment import RUN_KIND
from reconciler.spec.inference_pool import POOL_KIND
from reconciler.spec.resolved import Service
from reconciler.workloads import WORKLOADS

log = structlog.get_logger()

# Kinds that are not listed, such as routes, are deleted first.
_DELETE_ORDER = {
    **dict.fromkeys(WORKLOADS, 1),
    POOL_KIND: 1,
    "Job": 1,
    RUN_KIND: 1,
    "Service": 2,
    "ConfigMap": 3,
    "Secret": 3,
    KIND: 4,
}


async def prepare(cluster: Cluster, inputs: ReconcileInputs, move: Move) -> Writes:
    """Writes what the move rests on: the accepted spec, and the revisions' configuration."""
    start, progress, scale = inputs.start, move.progress, move.decision.scale
    writes = Writes(
        cluster, not progress.stable and bool(inputs.declared and inputs.declared.could_adopt)
    )
    if start.adopted:  # even while suspended, or a pod that replaces another would get no traffic
        with writes.noting_refusal("its pods"):
            await start.adopted.label_pods()
    if start.state is None:  # claims the name
        await store_spec(cluster, start.accepted, inputs.sizing.chosen)
    if move.is_healthy and scale and (inputs.observed.wanted, scale.replicas) == (0, 1):
        # A caller waits for the first pod, so its workload goes ahead of all other writes.
        woken = (
            x for x in workloads(inputs.service, move.layout) if revision_of(x) == scale.revision
        )
        await writes.apply([each for each in woken if cluster.owned.get(ObjectKey.of(each))])
    if not progress.suspended:
        await writes.apply_config(_config_copies(inputs, move))
        await store_spec(cluster, start.accepted, inputs.sizing.chosen)
    return writes


async def apply(
    writes: Writes, repository: Repository, inputs: ReconcileInputs, move: Move, state: State
) -> None:
    service, memory = inputs.service, inputs.start.memory
    if move.progress.suspended:  # a new pod must still get traffic, and an unready one none
        await _write_pods(writes, memory.drains, service.key, move.pods)
        return
    policies = PolicyCopies(writes.cluster, repository, service, move.layout)
    traffic, objections = await _write_traffic(writes, policies, service, move, state)
    held_back = bool(writes.refusals)
    running = await _write_workloads(writes, inputs, move, held_back=held_back)
    await unlabel_finished_pods(writes, memory, service.key, inputs.observed.jobs)
    if not held_back:
        await write_hooks(writes, service, state.progress, move.layout)
        await writes.apply(
            await experiment_runs(
                writes.cluster, service, state.progress, move.layout, inputs.observed
            )
        )
    if not writes.refusals:  # or else a route may still name what we would delete
        await _prune(writes, inputs, move, traffic, [*policies.kept, *running])
        if len(move.layout.revisions) == 1:
            writes.refusals += (("its route", each) for each in objections)
        else:  # no reason to fail a revision, which the old route serves as well
            writes.notes += map(str, objections)
    memory.note(writes.apply_result)


@contextmanager
def noting_outage(inputs: ReconcileInputs, move: Move) -> Iterator[None]:
    """A step is not timed while it cannot be written. An outage that lasts is reported."""
    memory = inputs.start.memory
    try:
        yield
    except Unreachable as error:
        if move.progress.under_way:
            memory.unwritten_since = memory.unwritten_since or inputs.now
            patience = min(REPORT_TROUBLE_AFTER, inputs.service.policy.progress_deadline)
            if inputs.now - memory.unwritten_since >= patience:
                memory.note(
                    ApplyResult(one_line(str(error), 500), may_be_lifted=True, cause="outage")
                )
            elif memory.timer:
                memory.timer = replace(memory.timer, read_at=None)
        raise
    memory.unwritten_since = None


def _config_copies(inputs: ReconcileInputs, move: Move) -> list[Manifest]:
    """Git's tip has only the newest revision's data, so that of the others is remembered."""
    service, memory = inputs.service, inputs.start.memory
    memory.copies = {name: x for name, x in memory.copies.items() if name in move.layout.revisions}
    if inputs.declared and not (move.progress.failure or inputs.start.desired.queued):
        memory.copies[service.revision] = config_copies(service, inputs.declared.config_content)
    return [copy for each in memory.copies.values() for copy in each]


async def _write_traffic(
    writes: Writes, policies: PolicyCopies, service: Service, move: Move, state: State
) -> tuple[list[Manifest], list[Refused]]:
    """Returns the Services and routes in force, and why any differs from what Git asks for."""
    cluster, key, layout = writes.cluster, service.key, move.layout
    await policies.write(writes)
    objections: list[Refused] = []
    for each in policies.traffic:
        with writes.noting_refusal(ObjectKey.of(each)):
            objections += filter(None, [await trials.try_out(cluster, each)])
    in_force = (trials.in_force(cluster, each) for each in policies.traffic)
    traffic = await policies.permitted(writes, in_force)
    with writes.as_a_note("its pods get no endpoints of our own"):
        await add_slices(cluster, move.pods.slices)
    others = set(map(ObjectKey.of, service.other_services))
    await writes.apply(each for each in traffic if ObjectKey.of(each) not in others)
    for other in (each for each in traffic if ObjectKey.of(each) in others):
        # One that was a plain object serves the chart's own pods, until ours are all ready.
        live = cluster.owned.get(ObjectKey.of(other))
        if layout.stable or not live or service_of(live):
            await writes.apply([other], may_be_plain=True)
    for ref in state.referenced_routes:
        with writes.noting_refusal(ref):
            if ref not in readiness.refs(service):
                await readiness.give_back(cluster, key, ref)
                continue
            policies.check_split(await readiness.referenced_route(cluster, key, ref))
            if fault := await readiness.divide(cluster, service, ref, layout):
                writes.notes.append(fault)

    return traffic, objections


async def _write_workloads(
    writes: Writes, inputs: ReconcileInputs, move: Move, *, held_back: bool
) -> list[Manifest]:
    """Returns those that are still wanted."""
    cluster, service, adopted = writes.cluster, inputs.service, inputs.start.adopted
    layout, pods = move.layout, move.pods
    if inputs.observed.in_place:
        if move.progress.revision in writes.undecrypted:
            return []  # after a refusal nothing is pruned
        await _write_pods(writes, inputs.start.memory.drains, service.key, pods)
        return await write_workload(
            writes, service, move.progress, layout, pods.deletions, inputs.revisions
        )
    wanted = list(workloads(service, layout))
    for deployment in wanted:
        revision, replicas = revision_of(deployment), deployment["spec"]["replicas"]
        live = cluster.owned.get(ObjectKey.of(deployment))
        # A new Deployment with zero replicas would adopt and stop any orphaned pods.
        needless = not (live or replicas) and (service.replicas or revision != service.revision)
        # Pods that nothing could reach would only take up room.
        grows = not live or replicas > live["spec"]["replicas"]
        must_wait = held_back and (revision != layout.stable or revision in writes.undecrypted)
        if not (needless or (grows and must_wait)):
            await writes.apply([deployment])
    kept = [adopted.workload] if adopted and adopted.revision in layout.revisions else []
    if adopted and kept:
        with writes.noting_refusal(adopted.revision):
            revision, planned = adopted.revision, pods
            # If it may not shrink, a pod that left its Services would stay out of them for good.
            pods = pods._replace(edits=[x for x in pods.edits if x[1] is not marks.withdrawn])
            part = next(x for x in parts(service, layout) if x.revision == revision)
            await adopted.resize(part, layout.draining.get(revision, 0))
            pods = planned
    await _write_pods(writes, inputs.start.memory.drains, service.key, pods)
    return [*wanted, *kept]


async def _prune(
    writes: Writes,
    inputs: ReconcileInputs,
    move: Move,
    traffic: list[Manifest],
    others: list[Manifest],
) -> None:
    cluster, service, jobs = writes.cluster, inputs.service, inputs.observed.jobs
    key, layout, progress = service.key, move.layout, move.progress
    wanted = {ObjectKey.of(each) for each in (*traffic, *others)}
    configured = {*layout.revisions, *([] if progress.failure else [progress.revision])}
    is_settled = len(layout.revisions) == 1
    # A route that is being replaced by another object serves until a gateway has taken that.
    made = (cluster.owned.get(ObjectKey.of(each)) for each in traffic if claims_of([each]))
    awaits_gateway = is_settled and any(x and status.unconfirmed(x) for x in made)

    def is_needed(live: Manifest) -> bool:
        is_copy = live["kind"] in ("ConfigMap", "Secret") and revision_of(live) in configured
        must_keep = live["kind"] == KIND or is_current_run(live, progress)
        must_keep |= awaits_gateway and trials.works(live)
        must_keep |= live["metadata"]["name"] == ledger_name(service.name)
        return is_copy or must_keep or is_kept(live, progress, jobs) or ObjectKey.of(live) in wanted

    with writes.noting_refusal("deletion"):
        await _delete(cluster, (each for each in cluster.owned.group(key) if not is_needed(each)))


async def _write_pods(
    writes: Writes, memory: DrainMemory, key: ServiceKey, pods: PodWrites
) -> None:
    cluster = writes.cluster
    with writes.as_a_note("endpoints of our own cannot be deleted"):
        await prune_slices(cluster, key, pods.slices)
    withdraws = any(edit is marks.withdrawn for _, edit in pods.edits)
    try:
        for name, edit in pods.edits:
            await edit_pod(cluster, key, name, edit)
    except Refused as error:
        if withdraws:  # it must not stand in the way of a release or a rollback
            memory.undrainable, memory.skips_drain = one_line(str(error), 300), True
        else:
            writes.notes.append(f"its pods cannot be marked: the cluster answered {error.status}")
        writes.retries.append(0 if withdraws else RETRY_REFUSED)
    else:
        if withdraws:
            memory.undrainable = ""


async def remove_service(cluster: Cluster, key: ServiceKey, state: State | None) -> None:
    for ref in state.referenced_routes if state else ():
        await readiness.give_back(cluster, key, ref)
    await _delete(cluster, cluster.owned.group(key))


async def _delete(cluster: Cluster, objects: Iterable[Manifest]) -> None:
    ours = filter(is_applied, objects)
    for live in sorted(
        ours, key=lambda x: _DELETE_ORDER.get(x["kind"], 3 if attached.is_copy(x) else 0)
    ):
        try:
            if (await cluster.applier.delete(live)).verb == "delete":
                log.debug("delete", object=str(ObjectKey.of(live)))
        except Conflict:
            # A gateway rewrites a pool's status just as a route drops it. That event brings us
            # back, whereas starting over would let the stored weights name the pool again.
            if live["kind"] != POOL_KIND:
                raise
