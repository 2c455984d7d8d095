"""The services and plain objects as the status branch has them, until they are reconciled."""

from reconciler.controller.settings import Settings
from reconciler.controller.workqueue import Key
from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import ServiceKey
from reconciler.dashboard.history import Archive
from reconciler.dashboard.rows import Row
from reconciler.git.clone import Clone
from reconciler.status.objects import ObjectStatus
from reconciler.status.record import BRANCH, Address, Status
from reconciler.status.snapshot import StatusSnapshot


class Records:
    def __init__(self, settings: Settings) -> None:
        self.settings, self._latest = settings, StatusSnapshot()
        self.recorded_at: float | None = None  # the time of the branch's last commit

    def rows(self, owner: str, *, fetch: bool) -> dict[Key, Row] | None:
        """It blocks. None if the branch cannot be read."""
        settings = self.settings
        try:
            clone = Clone(settings.status, settings.cache / "status")
            if not (tip := clone.fetch(BRANCH) if fetch else clone.last_fetched(BRANCH)):
                return None
            latest = self._latest = self._latest.at(clone, tip)
        except (BadInput, Unreachable):
            return None
        self.recorded_at = tip.time.timestamp()
        services: dict[Key, Row] = {
            address.service: Row.of(address.service, status, None)
            for address in latest.addresses()
            if self._is_in_scope(*address)
            if (status := latest.status(address)) and self._is_ours(status, owner)
        }
        return services | {
            address.key: Row.of_object(address.key, found)
            for address in latest.plain_objects()
            if self._is_in_scope(*address)
            if (found := latest.plain_object(address)) and self._is_ours(found, owner)
        }

    def archive(self, key: ServiceKey) -> Archive | None:
        address, latest = Address(self.settings.cluster, key), self._latest
        content = latest.read(address.path)
        return Archive(self.settings, address, content, latest.tip) if content else None

    def _is_in_scope(self, cluster: str, key: Key) -> bool:
        settings = self.settings
        is_held = settings.reaches(key.namespace) and settings.shard.holds(key)
        return cluster == settings.cluster and is_held

    def _is_ours(self, status: Status | ObjectStatus, owner: str) -> bool:
        """The owner is known only once the cluster has answered."""
        if owner := owner or self.settings.owner:
            return status.owner == owner
        return (status.branch, status.path) == (self.settings.branch or "", self.settings.path)
