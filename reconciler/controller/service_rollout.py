"""What a ServiceRollout stores, and how to read it. `services/store.py` writes it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import ValidationError

from reconciler.adoption.record import Adoption
from reconciler.analysis.run import Run
from reconciler.api.codec import Codec
from reconciler.api.v1beta1 import rollout_spec, rollout_state
from reconciler.controller.shard import Shard
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.declarations.lookup import route_key
from reconciler.draining.record import DrainRecord
from reconciler.kube.cache import Cache
from reconciler.render.revision import Revision
from reconciler.repository.blame import Blame
from reconciler.rollout.admission import takes_a_slot
from reconciler.rollout.health import Health
from reconciler.rollout.progress import Phase, Progress
from reconciler.rollout.room import RoomUse
from reconciler.spec.autoscaling import HPA
from reconciler.spec.controls import Order
from reconciler.spec.resolved import Service
from reconciler.spec.service import RouteRef
from reconciler.status.record import Status

KIND = "ServiceRollout"


@dataclass(frozen=True)
class Accepted:
    """The last good spec, from which a rollout goes on without Git."""

    service: Service
    blame: Blame
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Succession:
    """A new service is taking over another's routes."""

    predecessor: str
    serves_since: float = 0  # until then, its routes are not written


@dataclass(frozen=True)
class State:
    progress: Progress
    revisions: Mapping[str, Revision] = field(default_factory=dict)
    referenced_routes: tuple[RouteRef, ...] = ()  # the user's own, which may hold our split
    runs: Mapping[str, Run] = field(default_factory=dict)  # of the analyses that are running
    auto_revert: str = ""  # what was done to Git about the failure
    journal: tuple[Status, ...] = ()  # the statuses not yet pushed, and always the last one
    adopted: Adoption | None = None
    health: Health = field(default_factory=Health)
    drains: DrainRecord = field(default_factory=DrainRecord)
    succession: Succession | None = None


ACCEPTED = Codec(Accepted, rollout_spec.Accepted)
STATE = Codec(State, rollout_state.State)
ROOM_USE = Codec(RoomUse, rollout_state.RoomUse)
_BLAME = Codec(Blame, rollout_spec.Blame)


def rollout_key(key: ServiceKey) -> ObjectKey:
    return ObjectKey(labels.GROUP, KIND, *key)


def read_accepted(rollout: Manifest | None) -> Accepted | None:
    value = dig(rollout, "spec", "accepted")
    return ACCEPTED.decode(value) if value else None


def read_state(rollout: Manifest | None) -> State | None:
    value = dig(rollout, "status", "state")
    return STATE.decode(value) if value else None


def routes_named_by(rollout: Manifest | None) -> list[ObjectKey]:
    """The user's own routes that the accepted spec splits."""
    service = dig(rollout, "spec", "accepted", "service", default={})
    refs = filter(None, (route.get("ref") for route in service.get("routes", [])))
    return [route_key(service["namespace"], ref["kind"], ref["name"]) for ref in refs]


def is_scaled_by_others(rollout: Manifest | None) -> bool:
    return bool(dig(rollout, "spec", "accepted", "service", "autoscaling", "class") == HPA)


def slots_taken(ours: Cache, shard: Shard) -> dict[ServiceKey, str]:
    """The services that are rolling out, and their policies."""
    found = {}
    for rollout in ours.of_kind(labels.GROUP, KIND):
        with suppress(ValueError):  # its own reconcile reports a damaged one
            state = read_state(rollout)
            if state and takes_a_slot(state.progress) and (accepted := read_accepted(rollout)):
                found[accepted.service.key] = accepted.service.policy_name
    return {key: policy for key, policy in found.items() if shard.holds(key)}


def blames(ours: Cache) -> Iterator[tuple[ServiceKey, Blame]]:
    for rollout in ours.of_kind(labels.GROUP, KIND):
        if blame := _blame_of(rollout):
            yield ServiceKey(*ObjectKey.of(rollout)[2:]), blame


def _blame_of(rollout: Manifest | None) -> Blame | None:
    try:
        return _BLAME.decode(dig(rollout, "spec", "accepted", "blame"))
    except ValidationError:
        return None


def is_settled(rollout: Manifest | None, wanted: Blame | None, order: Order | None) -> bool:
    return (
        is_at_ease(rollout) and _blame_of(rollout) == wanted and _has_handled(rollout, "git", order)
    )


def is_at_ease(rollout: Manifest | None) -> bool:
    """As far as the ServiceRollout tells. An autoscaled one has a decider to start."""
    return (
        dig(rollout, "status", "phase") == Phase.HEALTHY
        and _has_handled(rollout, "cluster", read_order(rollout))
        and not dig(rollout, "spec", "accepted", "service", "autoscaling")
    )


def is_urgent(live: Manifest) -> bool:
    """It is on its way back, or has an order that it has yet to obey."""
    if live["kind"] != KIND:
        return False
    is_rolling_back = dig(live, "status", "phase") == Phase.ROLLING_BACK
    return is_rolling_back or not _has_handled(live, "cluster", read_order(live))


def _has_handled(rollout: Manifest | None, channel: str, order: Order | None) -> bool:
    handled = dig(rollout, "status", "state", "progress", "obeyed", channel)
    return order is None or order.identity == handled


def read_order(rollout: Manifest | None) -> Order | None:
    text = dig(rollout, "metadata", "annotations", labels.ORDER)
    try:
        return Order.model_validate_json(text) if text else None
    except ValidationError:
        return None
