"""Writes the ServiceRollout: the accepted spec, and the status that kubectl shows."""

import time

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.service_rollout import (
    ACCEPTED,
    KIND,
    ROOM_USE,
    STATE,
    Accepted,
    State,
    is_scaled_by_others,
    rollout_key,
)
from reconciler.controller.services.memory import Memory
from reconciler.controller.services.scale_status import scale_status
from reconciler.core import labels
from reconciler.core.objects import Manifest, dig
from reconciler.kube.errors import Conflict
from reconciler.render.scale_template import scale_template
from reconciler.rollout.gates import timestamp
from reconciler.rollout.health import traffic_served
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Phase
from reconciler.rollout.room import RoomUse
from reconciler.spec.resolved import Service
from reconciler.status.message import with_detail

_DETAILS_EVERY = 2.0  # seconds


async def store_spec(cluster: Cluster, accepted: Accepted, size: int) -> None:
    namespace, name = key = accepted.service.key
    spec = {
        "replicas": size,
        "accepted": ACCEPTED.encode(accepted),
        **scale_template(accepted.service),
    }
    if live := cluster.rollout(key):
        autoscaling = accepted.service.autoscaling
        is_theirs = live["spec"].get("replicas") or is_scaled_by_others(live)
        if autoscaling and not autoscaling.is_ours and is_theirs:
            spec["replicas"] = live["spec"].get("replicas", 0)  # it may just have been scaled
        if live["spec"] != spec:
            await cluster.applier.edit(live, live | {"spec": spec})
        return
    metadata = {"name": name, "namespace": namespace, "labels": {labels.SERVICE: name}}
    new = {"apiVersion": labels.API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec}
    await cluster.applier.apply(new)


async def store_state(
    cluster: Cluster,
    memory: Memory,
    service: Service,
    state: State,
    observed: Observed,
    detail: str,
    room: RoomUse | None,
    now: float,
) -> float | None:
    """Counts and details alone change with every pod, so they may wait. Returns for how long."""
    key = service.key
    if not (live := cluster.rollout(key)):
        raise Conflict(f"{rollout_key(key)} has just been deleted")
    status, before = _status_of(live, service, state, observed, detail, now), live.get("status", {})
    if room:
        status["room"] = ROOM_USE.encode(room)
    if status == before:
        return None
    wait = memory.stored_at + _DETAILS_EVERY - time.monotonic()
    is_moving = status["phase"] in (Phase.PROGRESSING, Phase.ROLLING_BACK)
    is_urgent = room and room.goes_first and not dig(before, "room", "goesFirst")  # to make way
    if is_moving and wait > 0 and not is_urgent and _substance(status) == _substance(before):
        return wait
    await cluster.applier.edit(live, live | {"status": status}, subresource="status")
    memory.stored_at = time.monotonic()
    return None


def _substance(status: Manifest) -> tuple[object, ...]:
    truths = [each["status"] for each in status.get("conditions", [])]
    return status.get("state"), status.get("observedGeneration"), status.get("selector"), truths


def _status_of(
    rollout: Manifest, service: Service, state: State, observed: Observed, detail: str, now: float
) -> Manifest:
    last, generation = state.journal[-1], rollout["metadata"]["generation"]
    size = rollout["spec"]["replicas"]
    scale = scale_status(service, state.progress, observed)
    truths = {
        "Ready": last.phase == Phase.HEALTHY,
        "Progressing": last.phase in (Phase.PROGRESSING, Phase.ROLLING_BACK),
        "Available": observed.serving >= size,
    }
    before = {each["type"]: each for each in dig(rollout, "status", "conditions", default=[])}
    conditions = [
        {
            "type": kind,
            "status": str(true),
            "reason": str(last.phase),
            "message": f"{observed.serving} of {size} ready"
            if kind == "Available"
            else last.message,
            "observedGeneration": generation,
            "lastTransitionTime": before[kind]["lastTransitionTime"]
            if dig(before, kind, "status") == str(true)
            else timestamp(now),
        }
        for kind, true in truths.items()
    ]
    return {
        "observedGeneration": generation,
        "phase": str(last.phase),
        "message": with_detail(last.message, detail),
        "revision": last.revision,
        "stableRevision": last.stable_revision,
        "stage": last.stage,
        "traffic": traffic_served(state.progress, observed),
        "replicas": scale.replicas,
        "readyReplicas": observed.serving,
        "selector": scale.selector,
        **({"drainsBy": last.drains_by} if last.drains_by else {}),
        **last.model_dump(include={"peak_cpu", "peak_memory_bytes", "peak_gpus"}),
        "conditions": conditions,
        "state": STATE.encode(state),
    }
