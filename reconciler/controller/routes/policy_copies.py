"""Keeps the copies of a service's policies, and keeps requests from a revision that lacks them."""

import json
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pruning.pruner import Pruner
from reconciler.controller.writes import Writes
from reconciler.core import labels
from reconciler.core.header_mirror import HeaderMirrorRouting
from reconciler.core.names import config_copy_name, revision_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig, marked
from reconciler.core.ownership import is_applied, revision_of, service_of
from reconciler.core.text import one_line
from reconciler.declarations.lookup import route_key
from reconciler.kube.change import Change
from reconciler.kube.diff import goal
from reconciler.kube.errors import InTheWay, Refused
from reconciler.render.attached import (
    BYPASSED,
    DESTINATION_RULE,
    attachments,
    bypassed,
    copies,
    inheriting,
    is_copy,
    revision_served_by,
    targets,
)
from reconciler.render.attached_status import unaccepted
from reconciler.render.layout import Layout
from reconciler.render.manifests import traffic_objects
from reconciler.render.pools import divided
from reconciler.repository.repository import Repository
from reconciler.routers.common.pools import Pools
from reconciler.routers.common.split import names_service, split
from reconciler.spec.inference_pool import POOL_KIND
from reconciler.spec.resolved import Service
from reconciler.workloads import WORKLOADS

_FAILED_DEPENDENCY = 424  # which waiting may mend
_RETRY = 5.0
_NAME_NO_BACKEND = ("Service", POOL_KIND, *WORKLOADS, "Job", "ConfigMap", "Secret")


def originals(
    cluster: Cluster, repository: Repository, key: ServiceKey
) -> dict[ObjectKey, Manifest]:
    """One that Git has counts before it is applied, since a route may come in the same commit."""
    declared = cluster.policies.declared(key, repository.objects)
    return declared | cluster.policies.live(key)


class PolicyCopies:
    """For one layout of one service. `entrance` is its Service, if that is not ours yet."""

    def __init__(
        self,
        cluster: Cluster,
        repository: Repository,
        service: Service,
        layout: Layout,
        entrance: Manifest | None = None,
    ) -> None:
        self._cluster, self._service, self._layout = cluster, service, layout
        self._repository = repository
        self._is_adopting = entrance is not None
        entrance = entrance or cluster.owned.get(ObjectKey("", "Service", *service.key))
        self.traffic = made = inheriting(service, traffic_objects(service, layout), entrance)
        self._revisions = [name for each in made if (name := revision_served_by(each))]
        self._ours = [each for each in cluster.owned.group(service.key) if is_applied(each)]
        self._targets = attachments(service)
        self._originals: dict[ObjectKey, Manifest] = {}
        for target in self._targets:
            self._originals |= originals(cluster, repository, target)
            if target != service.key:
                cluster.policy_watchers.add(target, service.key)
        self._held: dict[str, str] = {}  # why no route that names it may be written, by revision
        self._copies = self._copies_of(self._originals.values())
        self._unseen = self._unseen_kinds() if service.routes else {}

    @property
    def kept(self) -> list[Manifest]:
        """The copies that are not for the reconcile to delete."""
        ours = self._cluster.owned.group(self._service.key)
        return [each for each in ours if is_copy(each) and revision_of(each) in self._revisions]

    @property
    def obstacle(self) -> str:
        """To a route, as the last `write` found."""
        return next(iter(self._held.values()), "")

    async def why_unguarded(self) -> str:
        """Of the revisions that are not stable yet."""
        for revision in self._revisions:
            if revision != self._layout.stable and (reason := await self._unguarded(revision)):
                return reason
        return ""

    async def write(self, writes: Writes) -> None:
        """Must come before any route is written."""
        refused = {}
        for original, copy in self._copies:
            if why := await self._apply(copy):
                refused[revision_of(copy)] = f"{ObjectKey.of(original)} cannot be copied: {why}"
        with writes.noting_refusal("the copies of its policies"):
            await self._prune()
            await self._record()
        if refused:
            writes.notes.append(next(iter(refused.values())))
            writes.retries.append(_RETRY)
        elif self._unseen and (unread := self._cluster.policies.unread):
            writes.notes.append(_hidden(unread.values()))
        if self._copies or self._unseen:
            self._held = await self._to_hold(refused)

    async def permitted(self, writes: Writes, manifests: Iterable[Manifest]) -> list[Manifest]:
        """Without the routes that would lead to a revision too early."""
        found = []
        for each in manifests:
            if _may_route(each) and (why := self._objection(each)):
                with writes.noting_refusal(why):
                    if (await self._cluster.applier.apply(each, dry_run=True)).verb != "keep":
                        raise Refused(why, _FAILED_DEPENDENCY)
            else:
                found.append(each)
        return found

    def check_split(self, live: Manifest | None) -> None:
        """Refuses to divide the user's own route too early."""
        if live and self._held:
            edited = divided(live, self._service, self._layout)
            if edited != live and (why := self._objection(edited)):
                raise Refused(why, _FAILED_DEPENDENCY)

    async def differences(self, pruner: Pruner) -> AsyncIterator[Change | str]:
        """For `diff`, so as they will be once the originals are what Git says."""
        cluster, service = self._cluster, self._service
        in_git = (cluster.policies.declared(x, self._repository.objects) for x in self._targets)
        declared = {key: policy for each in in_git for key, policy in each.items()}
        found = {
            key: goal(declared[key], original) if key in declared else original
            for key, original in self._originals.items()
            if key in declared or not self._is_leaving(original, pruner)
        }
        wanted = {ObjectKey.of(copy): copy for _, copy in self._copies_of(found.values())}
        for copy in wanted.values():
            yield await cluster.applier.apply(copy, dry_run=True)
        if self._unseen:
            yield f"{service.key}: {_hidden(self._unseen.values())}"
        else:
            for key in sorted(set(map(ObjectKey.of, self.kept)) - wanted.keys()):
                yield Change(key, "delete")

    def why_blind(self) -> str:
        """A service that has been routed without a kind all along loses nothing by a rollout."""
        if not self._unseen:
            return ""
        # A route of the user's own may still name the service's Service, and ours may be deleted.
        is_running = self._layout.stable and not self._is_adopting
        is_routed = any(map(self._is_named, self._revisions)) or (
            is_running and not any(route.ref for route in self._service.routes)
        )
        known = {part for x in self._known_kinds() for part in (x, x.partition(".")[2])}
        causes = [why for name, why in self._unseen.items() if name in known or not is_routed]
        return _hidden(causes) if causes else ""

    def _copies_of(self, originals: Iterable[Manifest]) -> list[tuple[Manifest, Manifest]]:
        """A revision keeps them when the service gives up its routes, which routers learn late."""
        copied = {revision_of(each) for each in self._ours if is_copy(each)}
        found = copies(self._service, originals, self.traffic)
        return [x for x in found if self._service.routes or revision_of(x[1]) in copied]

    def _unseen_kinds(self) -> dict[str, str]:
        policies = self._cluster.policies
        unwatched = (
            f"{key.kind}.{key.group}"
            for live in filter(is_copy, self._ours)
            if not policies.is_watched(key := _original_of(live)) and key not in self._originals
        )
        lost = {name: f"{name} cannot be watched" for name in (*unwatched, *policies.broken())}
        return {**lost, **policies.unread}

    async def _to_hold(self, refused: dict[str, str]) -> dict[str, str]:
        layout, held = self._layout, {}
        named = set(filter(self._is_named, self._revisions))
        reached = {name for name, weight in layout.weights.items() if weight}
        reached |= {layout.header_mirror.canary, *layout.tags.values()}
        for revision in self._revisions:
            if revision == layout.stable and named:
                continue  # the way back is never barred
            if layout.candidate and revision in reached and revision != layout.stable:
                held[revision] = refused.get(revision) or await self._unguarded(revision)
            elif revision not in named:
                held[revision] = refused.get(revision) or self.why_blind()
        return {revision: why for revision, why in held.items() if why}

    async def _unguarded(self, revision: str) -> str:
        ours, service = self._cluster.owned, self._service
        ref = self._layout.revisions[revision].pool and service.pool_ref
        if ref and (policy := bypassed(service, self._originals.values())):
            return f"{policy} {BYPASSED.format(service.name, ref.name)}"
        for original, copy in (x for x in self._copies if revision_of(x[1]) == revision):
            if not (live := ours.get(key := ObjectKey.of(copy))):
                return f"{key} has not been made yet"
            change = await self._cluster.applier.apply(copy, dry_run=True)
            if change.verb != "keep" or change.conflict:
                return change.conflict or f"{key} is not up to date yet"
            name = config_copy_name(service.name, self._layout.stable, original["metadata"]["name"])
            stable = ours.get(key._replace(name=name))
            if reason := unaccepted(live, original, stable, named=self._is_named(revision)):
                return reason
        return self.why_blind()

    def _objection(self, route: Manifest) -> str:
        return next((why for name, why in self._held.items() if self._names(route, name)), "")

    def _is_named(self, revision: str) -> bool:
        service = self._service
        refs = (each.ref for each in service.routes if each.ref)
        borrowed = (route_key(service.namespace, ref.kind, ref.name) for ref in refs)
        routes = [*filter(_may_route, self._ours), *map(self._cluster.referenced.get, borrowed)]
        return any(route and self._names(route, revision) for route in routes)

    def _names(self, route: Manifest, revision: str) -> bool:
        """A router of the user's own may name its backends anywhere, even in an annotation."""
        text = json.dumps([route.get("spec"), dig(route, "metadata", "annotations")])
        return revision_name(self._service.name, revision) in text

    async def _apply(self, copy: Manifest) -> str:
        try:
            try:
                change = await self._cluster.applier.apply(copy)
            except InTheWay as error:
                if error.owner or not await self._reclaim(copy):
                    raise
                change = await self._cluster.applier.apply(copy)
        except Refused as error:
            return one_line(str(error), 400)
        return change.conflict or ""

    async def _reclaim(self, copy: Manifest) -> bool:
        """One that was left behind with its service, which is now adopted again."""
        api, key = self._cluster.api, ObjectKey.of(copy)
        resource = await api.resource(copy["apiVersion"], key.kind)
        if not ((live := await api.get(resource, key.namespace, key.name)) and is_copy(live)):
            return False
        marks = copy["metadata"]["labels"] | {labels.OWNER: self._cluster.owner}
        await self._cluster.applier.edit(live, marked(live, marks, {}))
        return True

    async def _prune(self) -> None:
        """Those whose original has gone. The others go with their revision."""
        wanted = {ObjectKey.of(copy) for _, copy in self._copies}
        for live in filter(is_copy, self._ours):
            key = ObjectKey.of(live)
            is_spare = key not in wanted and revision_of(live) in self._revisions
            if is_spare and not self._has_former_pool(live) and await self._is_seen(live):
                await self._cluster.applier.delete(live)

    def _has_former_pool(self, copy: Manifest) -> bool:
        """A pool's policies leave Git with it, while its copy still serves."""
        pool, ref = self._layout.revisions[revision_of(copy)].pool, self._service.pool_ref
        return pool is not None and not (ref and pool.names == (ref.name, ref.picker))

    async def _is_seen(self, copy: Manifest) -> bool:
        """The cache may not know its kind, so the original's absence is confirmed."""
        api, key = self._cluster.api, _original_of(copy)
        if key in self._originals:
            return True
        with suppress(Refused):
            resource = await api.resource(copy["apiVersion"], key.kind)
            original = await api.get(resource, key.namespace, key.name)
            return not (original and targets(original).intersection(self._targets))
        return False

    def _is_leaving(self, original: Manifest, pruner: Pruner) -> bool:
        """We applied it from Git, which no longer attaches it to this service."""
        key = ObjectKey.of(original)
        if not (self._cluster.owned.get(key) and is_applied(original)) or service_of(original):
            return False
        return key in self._repository.objects or pruner.is_prunable(original)

    def _known_kinds(self) -> set[str]:
        recorded = (dig(x, "metadata", "annotations", labels.POLICIES) for x in self._ours)
        return {name for text in recorded if text for name in text.split(",")}

    async def _record(self) -> None:
        """A controller that has lost the rights over a kind cannot see its own copies either."""
        kinds = {f"{key.kind}.{key.group}" for key in (ObjectKey.of(x) for x, _ in self._copies)}
        text = ",".join(sorted(kinds | (self._known_kinds() if self._unseen else set())))
        for each in filter(revision_served_by, self._ours):
            live = self._cluster.owned.get(ObjectKey.of(each))
            if live and dig(live, "metadata", "annotations", labels.POLICIES, default="") != text:
                edited = marked(live, {}, {labels.POLICIES: text or None})
                await self._cluster.applier.edit(live, edited)


def trailing(
    cluster: Cluster,
    repository: Repository,
    service: ServiceKey,
    route: Manifest,
    wanted: Manifest,
    weights: Mapping[str, int],
    header_mirror: HeaderMirrorRouting,
    stable: str,
    pools: Pools,
) -> Manifest | None:
    """What to apply of a route in Git, which `wanted` is by the stored weights. None for nothing.

    Where there are policies, only the service's own reconcile may lead a route to a new backend.
    """
    if not (cluster.policies.unread or originals(cluster, repository, service)):
        return wanted
    live = cluster.owned.get(ObjectKey.of(route))
    if not (live and names_service(live, service, pools.original)):
        return route
    is_current = split(live, service, weights, header_mirror, stable, pools) == live
    return wanted if is_current else None


def _may_route(manifest: Manifest) -> bool:
    key = ObjectKey.of(manifest)
    is_other = key.kind in _NAME_NO_BACKEND or key.group == labels.GROUP
    return not (is_other or key[:2] == DESTINATION_RULE or is_copy(manifest))


def _original_of(copy: Manifest) -> ObjectKey:
    return ObjectKey.of(copy)._replace(name=copy["metadata"]["annotations"][labels.COPY_OF])


def _hidden(causes: Iterable[str]) -> str:
    return one_line(f"its policies may not follow the traffic: {', '.join(causes)}", 500)
