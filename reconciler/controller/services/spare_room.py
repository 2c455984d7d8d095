"""The controller's side of `rollout.turns`: what it is told, and what it tells other services."""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.controller.informers.cluster import Cluster
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, dig, marked
from reconciler.core.ownership import revision_of
from reconciler.render.revision import Revision
from reconciler.rollout.attempt import Decision
from reconciler.rollout.deadline import TICK
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Phase, Progress
from reconciler.rollout.resources import Footprint
from reconciler.rollout.room import RoomUse, Turn
from reconciler.rollout.turns import lacks_room, room_use
from reconciler.spec.resolved import Service
from reconciler.workloads import is_workload

_RETRIES_BEHIND_A_HOLDER = (15.0, 60.0)  # seconds between them, at first and at most


async def with_room(
    cluster: Cluster,
    service: Service,
    progress: Progress,
    observed: Observed,
    revisions: Mapping[str, Revision],
) -> Observed:
    is_settled = progress.report.phase == Phase.HEALTHY and progress.stable == service.revision
    if is_settled and all(x.occupied == x.placed == x.wanted for x in observed.revisions.values()):
        return observed
    written = Revision(service.template, roles=service.roles, group=service.group)
    footprints = {
        revision: {name: Footprint.of(x, each.group_size) for name, x in each.pod_templates.items()}
        for revision, each in {service.revision: written, **revisions}.items()
    }
    others = await cluster.room_uses.besides(service.key, lacks_room=lacks_room(progress, observed))
    return replace(observed, footprints=footprints, others=others)


def shown_use(service: Service, observed: Observed, decision: Decision) -> RoomUse | None:
    """None if it is of no concern to any other service."""
    use = room_use(service, decision.progress, observed, decision.scale)
    if not (use.holds or use.goes_first or use.turn):
        return None
    return replace(use, rests=decision.converged)


async def retry_refused_pods(
    cluster: Cluster, live: list[Manifest], observed: Observed, turn: Turn, now: float
) -> None:
    """A ReplicaSet that a quota keeps refusing waits up to 17 minutes, unless it is changed."""
    least, most = _RETRIES_BEHIND_A_HOLDER
    every = min(max(least, (now - turn.since) / 10), most) if turn.holder else TICK
    for key in (ObjectKey.of(x) for x in live if is_workload(x)):
        workload = cluster.owned.get(key)  # as this reconcile has left it
        if workload and turn.in_quota and observed[revision_of(workload)].refused:
            last = dig(workload, "metadata", "annotations", labels.RETRIED, default="")
            if now - max(turn.since, int(last) if last.isdecimal() else 0) >= every:
                retried = marked(workload, {}, {labels.RETRIED: str(int(now))})
                await cluster.applier.edit(workload, retried)
