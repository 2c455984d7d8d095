"""Finds what runs and is no longer declared, and says whether to delete it.

An item's fate is to be deleted, kept for good, held until a broken file is mended, or to wait for
an approval. The last depends on how much else would go with it, so the fates are worked out
together, in a survey after each commit that may change them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from reconciler.controller import service_rollout
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pruning.keep import why_it_stays
from reconciler.controller.settings import Settings
from reconciler.controller.source.branch import Snapshot
from reconciler.controller.source.git_state import GitState
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.core.ownership import is_applied, job_of_receipt, service_of
from reconciler.experiment.manifests import experiment_of
from reconciler.repository import pruning
from reconciler.repository.pruning import Fate, Key, PruneInputs, Size, Undeclared, Verb
from reconciler.repository.unread import route_names
from reconciler.spec.deletion_approval import command_for
from reconciler.status.deletions import PendingDeletion

STATUS_PATIENCE = 5.0  # seconds


@dataclass
class Deletions:
    """The last survey of what has left Git."""

    fates: Mapping[Key, Fate] = field(default_factory=dict)
    waiting: Sequence[Key] = ()  # for an approval
    of: Size | None = None  # what ran, if most of that waits
    # The services of other shards, with the ServiceRollouts of those that have left.
    elsewhere: Mapping[ServiceKey, Manifest | None] = field(default_factory=dict)
    is_surveyed: bool = False


class Pruner:
    """`repository/pruning.py` decides. This gives it what is live, and remembers the answer."""

    def __init__(
        self, settings: Settings, cluster: Cluster, git: GitState, status_writer: StatusWriter
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._git = git
        self._status_writer = status_writer
        self.deletions = Deletions()

    def fate_of_service(self, key: ServiceKey) -> Fate:
        """Of one that has no good spec in Git."""
        if key in self._git.repository.services:
            return Fate(Verb.HOLD, "it is declared")
        item = self._service(key, self._cluster.rollout(key))
        return self._fate(item or Undeclared(key), is_live=item is not None)

    def fate_of_object(self, live: Manifest) -> Fate | None:
        """None for one that is still wanted, or is not a plain object of ours."""
        job, key = job_of_receipt(live), ObjectKey.of(live)
        if job in self._git.repository.objects or not is_applied(live):
            return None
        whole = job or experiment_of(live) or key
        if whole != key and (running := self._cluster.owned.get(whole)):
            return self.fate_of_object(running)
        if job:  # without its receipt, a Job that is restored would run again
            return pruning.WAIT_FOR_MOST if self.deletions.of else self.fate_of_absent(job)
        item = self._object(live)
        return self._fate(item, is_live=True) if item else None

    def fate_of_absent(self, key: ObjectKey) -> Fate:
        """For the records of an object that is gone."""
        return self._fate(Undeclared(key), is_live=False)

    def is_prunable(self, live: Manifest) -> bool:
        fate = self.fate_of_object(live)
        return fate is not None and fate.verb is Verb.DELETE

    def is_affected(self, after: Snapshot) -> bool:
        """Whether the next commit may change a fate."""
        if not (before := self._git.snapshot) or self.deletions.waiting:
            return True
        old, new = (
            (x.repository.problems, x.repository.is_empty, x.unread) for x in (before, after)
        )
        return old != new or any(_removed(before, after))

    async def list_other_shards(self, after: Snapshot) -> None:
        """A mass deletion is measured over all shards. Call this before `after` is taken up."""
        shard, services = self._settings.shard, after.repository.services
        if shard.of == 1:
            return
        own = (key for key in self._cluster.owned.groups() if isinstance(key, ServiceKey))
        removed = list(_removed(self._git.snapshot, after)) if self._git.snapshot else []
        matters = removed or self.deletions.waiting or any(key not in services for key in own)
        if matters and not shard.is_first:
            resource = await self._cluster.api.resource(labels.API_VERSION, service_rollout.KIND)
            selector = f"{labels.OWNER}={self._cluster.owner}"
            listed = await self._cluster.api.list(resource, selector=selector)
            self.deletions.elsewhere = {
                key: None if key in services else rollout
                for rollout in listed
                if (key := service_of(rollout)) and not shard.holds(key)
            }
        if len(removed) >= pruning.FEWEST_SERVICES:
            await self._status_writer.catch_up(STATUS_PATIENCE)

    def survey(self) -> None:
        before, settings, status_writer = self.deletions, self._settings, self._status_writer
        undeclared, staying = self._inventory()
        sizes = [before.of] if before.of else []
        if not before.is_surveyed or settings.shard.of > 1:
            lists = (x for name, x in status_writer.latest.deletions() if name == settings.cluster)
            ours = (x for x in lists if x.owner == settings.owner and x.of_all)
            uids = {item.uid for item in undeclared}
            sizes += (Size(x.of_services, x.of_all) for x in ours if not uids.isdisjoint(x.waiting))
        decided = pruning.decide(undeclared, staying, self._inputs(), min(sizes, default=None))
        waiting = [item for item in undeclared if decided.fates[item.key].verb is Verb.WAIT]
        self.deletions = Deletions(
            decided.fates, [x.key for x in waiting], decided.most_of, before.elsewhere, True
        )
        of = decided.most_of or Size()
        pending = PendingDeletion(
            branch=settings.branch or "",
            path=settings.path,
            owner=settings.owner,
            of_services=of.services,
            of_all=of.in_all,
            waiting={
                x.uid: pruning.name_of(x.key) for x in sorted(waiting, key=lambda x: str(x.key))
            },
        )
        status_writer.report_deletion(pending if waiting else None)

    def problems(self) -> Iterator[str]:
        settings, repository = self._settings, self._git.repository
        if (
            self._git.snapshot
            and repository.is_empty
            and not (settings.allow_empty or repository.problems)
        ):
            yield (
                f"{settings.path or 'the repository'} holds no services or objects, so "
                "nothing is deleted; check --path, or pass --allow-empty to remove everything"
            )
        if waiting := self.deletions.waiting:
            command, size = command_for(settings.cluster), Size.of(waiting)
            yield f"deleting {size} waits for approval: {command}; or restore them in Git"

    def _fate(self, item: Undeclared, *, is_live: bool) -> Fate:
        if not self._git.snapshot:
            return Fate(Verb.HOLD, "the repository has not been read")
        # Its marks may have changed since the survey.
        alone = pruning.fate_alone(item, self._inputs())
        if not is_live or alone.verb in (Verb.KEEP, Verb.HOLD):
            return alone
        known = self.deletions.fates.get(item.key)
        if not known or known.verb not in (alone.verb, Verb.WAIT):
            self.survey()
        return self.deletions.fates.get(item.key, alone)

    def _inputs(self) -> PruneInputs:
        snapshot = self._git.snapshot
        assert snapshot
        allow_empty = self._settings.allow_empty
        return PruneInputs(snapshot.repository, snapshot.unread, snapshot.approved, allow_empty)

    def _inventory(self) -> tuple[list[Undeclared], Size]:
        """What has left, and how much else runs. Only the former is unpacked."""
        ours, repository, elsewhere = (
            self._cluster.owned,
            self._git.repository,
            self.deletions.elsewhere,
        )
        undeclared: list[Undeclared | None] = []
        staying: list[Key] = []
        for key in {*ours.groups(), *ours.keys(None), *elsewhere}:
            assert isinstance(key, ServiceKey | ObjectKey)
            if repository.declares(key):
                staying.append(key)
            elif isinstance(key, ServiceKey):
                rollout = elsewhere.get(key) or ours.get(service_rollout.rollout_key(key))
                undeclared.append(self._service(key, rollout))
            elif (live := ours.get(key)) and not job_of_receipt(live):
                undeclared.append(self._object(live))
        return [each for each in undeclared if each], Size.of(staying)

    def _service(self, key: ServiceKey, rollout: Manifest | None) -> Undeclared | None:
        """None once nothing of it is left to delete."""
        parts = [rollout] if rollout else self._cluster.owned.group(key)
        if not (
            uids := [x["metadata"]["uid"] for x in parts if is_applied(x) and not _is_going(x)]
        ):
            return None
        return Undeclared(
            key,
            min(uids),
            kept_by=why_it_stays(self._cluster, self._git.repository, key, rollout),
            sources=frozenset(dig(rollout, "spec", "accepted", "sources", default=())),
            is_suspended=dig(rollout, "status", "state", "progress", "hold", "action") == "suspend",
            route_names=route_names(
                dig(rollout, "spec", "accepted", "service", "routes", default=())
            ),
        )

    def _object(self, live: Manifest) -> Undeclared | None:
        key, repository = ObjectKey.of(live), self._git.repository
        if service_of(live) or not is_applied(live) or _is_going(live) or repository.declares(key):
            return None
        if experiment_of(live) in repository.experiments or key in repository.other_services:
            return None
        return Undeclared.of(key, live, repository)


def _removed(before: Snapshot, after: Snapshot) -> Iterator[Key]:
    old, new = before.repository, after.repository
    changed = new.changed_since(old) if after.changed is None else after.changed
    return (key for key in changed if old.declares(key) and not new.declares(key))


def _is_going(live: Manifest) -> bool:
    return "deletionTimestamp" in live["metadata"]
