"""Finds the owner: the value of the label that marks objects as this controller's.

It is read from the Leases and the ServiceRollouts and, if those leave a doubt, from Git.
"""

import json
from collections.abc import Iterator
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cache
from itertools import islice

from reconciler.controller.election import ownership
from reconciler.controller.election.ownership import KnownOwner, Origin, Tip
from reconciler.controller.service_rollout import KIND
from reconciler.controller.settings import Settings
from reconciler.controller.source.branch import SourceBranch
from reconciler.controller.threads import in_thread
from reconciler.core import labels
from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import Manifest, ServiceKey, dig, digest
from reconciler.core.ownership import service_of
from reconciler.git.clone import Clone
from reconciler.kube.client import Api
from reconciler.kube.errors import Refused
from reconciler.kube.leader_election import Lease
from reconciler.kube.resource import LEASES, NAMESPACES
from reconciler.repository.loader import Loader
from reconciler.repository.pruning import Key, name_of
from reconciler.repository.repository import Repository
from reconciler.status.record import BRANCH, Address, Status

_SAMPLE = 20  # objects whose owner is looked up


async def identified(settings: Settings, api: Api, source: SourceBranch) -> Settings:
    """With its owner. That is a guess for as long as Git has nothing to say."""
    origin, leases = _origin(settings), await _leases(settings, api)
    recorded = {claim.owner: claim for claim in filter(None, map(_recorded, leases))}
    if settings.owner:
        ownership.check_given(settings.owner, origin, recorded.values())
        return settings
    for claim in ownership.own_claims(origin, recorded.values()):
        if await _runs_a_service(api, claim.owner):
            return replace(settings, owner=claim.owner, seen_commit=claim.commit)

    known = recorded | {x.owner: x for x in await _running(api, recorded)}
    first = ownership.first_owner(origin.remote, origin.path)
    if first not in known and any(first in lease["metadata"]["name"] for lease in leases):
        return replace(settings, owner=first)  # of plain objects, from before Leases had a record
    claims = sorted(known.values(), key=lambda claim: claim.owner)
    if own := [claim for claim in ownership.own_claims(origin, claims) if claim.services]:
        return replace(settings, owner=own[0].owner, seen_commit=own[0].commit)

    try:
        commit, repository = await in_thread(source.read_ahead)
    except Exception:  # whoever leads reports it
        commit, repository = "", Repository()
    if repository.is_empty:
        return replace(settings, owner=ownership.unused_owner(origin, claims), owner_is_guess=True)
    holders = await _holders(api, repository)

    def decide() -> str:
        with source.lock:
            tip = _tip(source, settings, commit, repository, holders)
            return ownership.owner_at(origin, claims, tip)

    owner = await in_thread(decide)
    guesses = tuple({claim.owner for claim in ownership.own_claims(origin, claims)} - {owner})
    return replace(settings, owner=owner, seen_commit=commit, former_guesses=guesses)


async def cluster_id(api: Api, lease: Lease) -> str:
    """Tells this cluster from another of the same name. A new id costs only a short wait."""
    uid = ""
    with suppress(Refused):
        system = await api.get(NAMESPACES, "", "kube-system")
        uid = dig(system, "metadata", "uid", default="")
    return digest(uid or lease.uid)


def record_of(settings: Settings) -> dict[str, str]:
    """The annotation of a controller's Lease."""
    record = {"owner": settings.owner, "commit": settings.seen_commit, "in": settings.namespaces}
    return {labels.SOURCE: json.dumps(record | _origin(settings)._asdict())}


def shares_work(lease: Manifest, settings: Settings) -> bool:
    """Whether its record is of this owner, in some of the same namespaces."""
    with suppress(ValueError, KeyError, TypeError):
        record = json.loads(dig(lease, "metadata", "annotations", labels.SOURCE, default=""))
        overlaps = not record["in"] or any(map(settings.reaches, record["in"]))
        return overlaps and record["owner"] == settings.owner
    return False


def _origin(settings: Settings) -> Origin:
    return Origin(settings.source.identity, settings.branch or "", settings.path, settings.cluster)


async def _leases(settings: Settings, api: Api) -> list[Manifest]:
    """The last renewed comes last."""
    try:
        leases = await api.list(LEASES, settings.lease_namespace)
    except Refused:
        return []  # a role that was made for one Lease
    return sorted(leases, key=lambda lease: dig(lease, "spec", "renewTime", default=""))


def _recorded(lease: Manifest) -> KnownOwner | None:
    with suppress(ValueError, KeyError, TypeError):
        record = json.loads(dig(lease, "metadata", "annotations", labels.SOURCE, default=""))
        origin = Origin(*(str(record[name]) for name in Origin._fields))
        return KnownOwner(str(record["owner"]), origin, str(record["commit"]))
    return None


async def _runs_a_service(api: Api, owner: str) -> bool:
    with suppress(Refused):  # our CRDs may not be installed yet
        resource = await api.resource(labels.API_VERSION, KIND)
        for scope in api.scopes(resource):
            async with aclosing(api.pages(resource, scope, f"{labels.OWNER}={owner}")) as pages:
                async for page, _ in pages:
                    if page:
                        return True
    return False


async def _running(api: Api, recorded: dict[str, KnownOwner]) -> list[KnownOwner]:
    """The owners that have services. The newest status of each says what it reads."""
    services: dict[str, set[ServiceKey]] = {}
    newest: dict[str, Manifest] = {}
    with suppress(Refused):
        resource = await api.resource(labels.API_VERSION, KIND)
        for scope in api.scopes(resource):
            async for page, _ in api.pages(resource, scope, labels.OWNER):
                for rollout in page:
                    journal = dig(rollout, "status", "state", "journal")
                    if journal and (key := service_of(rollout)):
                        owner = rollout["metadata"]["labels"][labels.OWNER]
                        services.setdefault(owner, set()).add(key)
                        statuses = (newest.get(owner, {}), journal[-1])
                        newest[owner] = max(statuses, key=lambda each: each.get("time", ""))
    return [
        KnownOwner(
            owner,
            recorded[owner].origin
            if owner in recorded
            else Origin("", status.get("branch", ""), status.get("path", ""), ""),
            status.get("commit", ""),
            frozenset(services[owner]),
        )
        for owner, status in newest.items()
    ]


async def _holders(api: Api, repository: Repository) -> frozenset[str]:
    """Namespaces and CRDs say little, as several controllers may declare one."""
    own = (x for x in repository.objects if x.kind not in ("Namespace", "CustomResourceDefinition"))
    owners = set()
    for key in islice(own, _SAMPLE):
        with suppress(Refused):
            resource = await api.resource(repository.objects[key]["apiVersion"], key.kind)
            if not api.confined_to or (resource.namespaced and key.namespace in api.confined_to):
                live = await api.get(resource, key.namespace * resource.namespaced, key.name)
                owners.add(dig(live, "metadata", "labels", labels.OWNER, default=""))
    return frozenset(owners)


def _tip(
    source: SourceBranch,
    settings: Settings,
    commit: str,
    repository: Repository,
    holders: frozenset[str],
) -> Tip:
    clone = source.clone

    @cache
    def read(path: str, at: str) -> Repository:
        return Loader(path, settings.cluster, clone, fetcher=source.fetcher).load(
            clone.files(at), at
        )

    def left_out(path: str) -> list[str]:
        changes = (parent for each in clone.log(commit, path) for parent in each.parents[:1])
        states = (read(path, at) for at in (commit, *islice(changes, 1)))
        last = next((state for state in states if not state.is_empty), Repository())
        return [name_of(key) for key in set(_declared(last)) - set(_declared(repository))]

    default_branch = ""
    with suppress(BadInput):  # a remote need not have one
        default_branch = clone.default_branch()
    return Tip(
        default_branch,
        frozenset(key for key in _declared(repository) if isinstance(key, ServiceKey)),
        holders,
        has_branch=lambda branch: bool(branch and clone.fetch(branch)),
        has_commit=lambda other: other == commit or clone.descends(commit, other),
        has_documents=lambda path: not read(path, commit).is_empty,
        left_out=lambda path: sorted(left_out(path)),
        recorded_owner=_recorded_owner(settings, repository),
    )


def _recorded_owner(settings: Settings, repository: Repository) -> str:
    with suppress(BadInput, Unreachable):
        clone = Clone(settings.status, settings.cache / "status")
        if tip := clone.fetch(BRANCH):
            for key in islice(repository.services, _SAMPLE):
                status = Status.decode(clone.read(tip.id, Address(settings.cluster, key).path))
                if status and (status.branch, status.path) == (
                    settings.branch or "",
                    settings.path,
                ):
                    return status.owner
    return ""


def _declared(repository: Repository) -> Iterator[Key]:
    yield from repository.services
    yield from repository.broken
    yield from repository.objects
    yield from repository.experiments
