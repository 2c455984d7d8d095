"""Restarts a service when an object in its `restartOn` changes. See docs/guides/restarts.md.

The ledger has a Secret of its own. A salted hash of a weak password can still be guessed by
whoever has the salt too, so both are kept from all who cannot read the password itself.
"""

import base64
import hmac
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from pydantic import TypeAdapter

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.service_rollout import State
from reconciler.controller.services import kubectl_restart
from reconciler.controller.services.memory import Memory
from reconciler.core import labels
from reconciler.core.names import ledger_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.core.text import one_line
from reconciler.declarations.service import Declared
from reconciler.kube import clock
from reconciler.kube.digests import RESOURCES, Digests
from reconciler.kube.errors import Refused
from reconciler.render.revision import Revision
from reconciler.repository.resolving.restarts import restarted
from reconciler.rollout.rotation import RestartRecord, changed, noticed
from reconciler.spec.resolved import Service
from reconciler.spec.restarts import KUBECTL, Stamp, stamps_in
from reconciler.workloads import is_workload, template_of

_FIELD = "ledger"


@dataclass(frozen=True, repr=False)
class _Kept:
    ledger: RestartRecord
    salt: str = field(default_factory=lambda: secrets.token_hex(32))


_KEPT = TypeAdapter(_Kept)


def applied(cluster: Cluster, declared: Declared) -> Declared:
    """What Git asks for, as the cluster has since restarted it."""
    return restarted(declared, _kept(cluster, declared.service.key).ledger.stamps)


def git_revisions(cluster: Cluster, key: ServiceKey) -> dict[str, str]:
    """For each revision that Git does not know, the one that it is a restart of."""
    return {stamp.revision: stamp.of for stamp in _kept(cluster, key).ledger.stamps}


def is_stable_code(service: Service, state: State | None) -> bool:
    """It is the stable revision, or differs from that by restarts alone."""
    return state is not None and service.code == code_of(state.progress.stable, state.revisions)


def code_of(revision: str, known: Mapping[str, Revision]) -> str:
    if revision not in known:
        return ""
    stamps = stamps_in(known[revision].template)
    return stamps[0].of if stamps else revision


async def notice_changes(
    cluster: Cluster,
    digests: Digests[ServiceKey],
    memory: Memory,
    service: Service,
    state: State | None,
) -> None:
    """Brings the ledger up to date, before any pod is started that might read the objects."""
    key = service.key
    objects = {str(x): ObjectKey("", x.kind, key.namespace, x.name) for x in service.restart_on}
    await digests.follow(key, objects.values())
    memory.restart_notes = ()
    if state and state.progress.suspended:
        return
    requests = list(kubectl_restart.requests_in(cluster.live(key)))
    asked = next((Stamp(of=service.revision, at=x.at, changed=(KUBECTL,)) for x in requests), None)
    try:
        if objects or asked:
            await cluster.owned.watch(RESOURCES["Secret"])
        if objects or asked or cluster.owned.get(_ledger_key(key)):
            memory.restart_notes = tuple(
                await _update(cluster, digests, service, state, objects, asked)
            )
        for request in requests:
            await kubectl_restart.undo(cluster, request)
    except Refused as error:  # it must not stand in the way of a release or a rollback
        memory.restart_notes = (f"it cannot be restarted: {one_line(str(error), 300)}",)
    if asked:
        is_taken_up = asked in _kept(cluster, key).ledger.stamps
        memory.restart_refused_at = "" if is_taken_up else service.revision
    if memory.restart_refused_at == service.revision and not is_stable_code(service, state):
        memory.restart_notes += (f"{KUBECTL} was undone, as Git asks for another revision",)


async def _update(
    cluster: Cluster,
    digests: Digests[ServiceKey],
    service: Service,
    state: State | None,
    objects: dict[str, ObjectKey],
    asked: Stamp | None,
) -> list[str]:
    """Returns what the status should say."""
    key, kept = service.key, _kept(cluster, service.key)
    current = {
        name: hmac.new(kept.salt.encode(), digest.encode(), "sha256").hexdigest()
        for name, each in objects.items()
        if (digest := digests.get(each))
    }
    ledger = noticed(
        kept.ledger,
        service,
        state.progress if state else None,
        current,
        is_stable_code=is_stable_code(service, state),
        at=datetime.fromtimestamp(clock.now(), UTC).isoformat(timespec="milliseconds"),
        asked=asked,
    )
    await cluster.applier.apply(_secret(key, replace(kept, ledger=ledger)))
    notes = [f"may not watch {x}" for x, each in objects.items() if digests.is_refused(each)]
    stable = state.progress.stable if state and not is_stable_code(service, state) else ""
    if waiting := changed(ledger, stable, current):
        notes.append(f"{stable} predates a change of {' and '.join(waiting)}")
    return notes


def _ledger_key(key: ServiceKey) -> ObjectKey:
    return ObjectKey("", "Secret", key.namespace, ledger_name(key.name))


def _kept(cluster: Cluster, key: ServiceKey) -> _Kept:
    """Where it is lost or damaged, the running revisions tell their own stamps."""
    if text := dig(cluster.owned.get(_ledger_key(key)), "data", _FIELD):
        with suppress(ValueError):
            return _KEPT.validate_json(base64.b64decode(text))
    return _Kept(
        RestartRecord(tuple(sorted(_running_stamps(cluster, key), key=lambda each: each.at)))
    )


def _running_stamps(cluster: Cluster, key: ServiceKey) -> Iterator[Stamp]:
    for live in cluster.owned.group(key):
        if is_workload(live):
            yield from (each for each in stamps_in(template_of(live)) if each.changed)


def _secret(key: ServiceKey, kept: _Kept) -> Manifest:
    content = json.dumps(_KEPT.dump_python(kept, mode="json"), sort_keys=True)
    marks = {labels.SERVICE: key.name}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": ledger_name(key.name), "namespace": key.namespace, "labels": marks},
        "data": {_FIELD: base64.b64encode(content.encode()).decode()},
    }
