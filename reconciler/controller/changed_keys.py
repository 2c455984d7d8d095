"""Which keys a new commit puts on the work queue."""

from collections.abc import Iterator, Set

from reconciler.controller import service_rollout
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.settings import Settings
from reconciler.controller.source.branch import Snapshot
from reconciler.controller.source.git_state import GitState
from reconciler.controller.workqueue import Key, Priority, WorkQueue
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core.exit_status import ExitStatus
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.repository.repository import Repository
from reconciler.repository.settled import rank
from reconciler.spec.controls import Order


class ChangedKeys:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        git: GitState,
        status_writer: StatusWriter,
        queue: WorkQueue,
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._git = git
        self._status_writer = status_writer
        self._queue = queue

    def take_up(self, snapshot: Snapshot, *, affects_pruning: bool) -> list[ObjectKey]:
        """Makes it the current snapshot. Returns its changed objects, in the order to apply."""
        before, after = self._git.repository, snapshot.repository
        is_first, self._git.snapshot = self._git.snapshot is None, snapshot
        changed: Set[Key] | None = snapshot.changed
        if is_first or changed is None:
            changed = {*after.services, *after.objects, *after.experiments}

        objects = [key for key in changed if isinstance(key, ObjectKey)]
        objects.sort(key=lambda key: (rank(key.kind), key))
        for key in objects:
            self._queue.add_afresh(key)
        for service in sorted(key for key in changed if isinstance(key, ServiceKey)):
            has_orders = _order_of(before, service) != _order_of(after, service)
            self._queue.add(service, Priority.URGENT if has_orders else Priority.NEWS)
            if was := before.services.get(service):
                for other in was.service.other_services:  # a plain one was spared for its sake
                    self._queue.add(ObjectKey.of(other))

        others: list[Key] = []
        if before.problems != after.problems or is_first:
            # What froze a name may be gone, with its spec unchanged.
            others += (
                name
                for name, result in self._queue.results.items()
                if result.exit_status == ExitStatus.INVALID
            )
        if affects_pruning:
            others += (*self._undeclared_services(), *self._undeclared_objects())
        for name in others:
            self._queue.add(name)
        if is_first:  # everything is waiting, and most of it needs nothing
            self._queue.put_off(lambda name: self._is_pressing(name, snapshot))
        return [key for key in objects if key in after.objects]

    def _is_pressing(self, key: Key, snapshot: Snapshot) -> bool:
        if not isinstance(key, ServiceKey):
            return self._cluster.owned.get(key) is None
        rollout, order = (
            self._cluster.rollout(key),
            _order_of(snapshot.repository, key),
        )
        return not service_rollout.is_settled(rollout, snapshot.blames.get(key), order)

    def _undeclared_services(self) -> set[ServiceKey]:
        cluster, repository = self._settings.cluster, self._git.repository
        recorded = (
            x.service for x in self._status_writer.latest.addresses() if x.cluster == cluster
        )
        running = (key for key in self._cluster.owned.groups() if isinstance(key, ServiceKey))
        return {*repository.broken, *running, *recorded} - repository.services.keys()

    def _undeclared_objects(self) -> Iterator[ObjectKey]:
        """With every experiment, whose own reconcile tells whether it is still wanted."""
        plain = self._cluster.owned.keys(None)
        yield from (key for key in plain if not self._git.repository.declaration_of(key))
        yield from (key for key in self._cluster.owned.groups() if isinstance(key, ObjectKey))
        cluster = self._settings.cluster
        yield from (x.key for x in self._status_writer.latest.experiments() if x.cluster == cluster)
        recorded = (
            x.key for x in self._status_writer.latest.plain_objects() if x.cluster == cluster
        )
        yield from (key for key in recorded if not self._git.repository.declaration_of(key))


def _order_of(repository: Repository, key: ServiceKey) -> Order | None:
    return repository.services[key].order if key in repository.services else None
