"""The status branch at one commit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from reconciler.git.commits import Commit
from reconciler.git.history import History
from reconciler.status.commits import Where, address_at
from reconciler.status.deletions import PendingDeletion
from reconciler.status.experiments import ExperimentAddress, ExperimentStatus
from reconciler.status.objects import ObjectAddress, ObjectStatus
from reconciler.status.record import DELETION, PROBLEMS, Address, ControllerFile, Status


@dataclass(frozen=True)
class _Version:
    """Of one file. What is parsed from it lasts for as long as the branch holds it."""

    blob: str
    content: bytes

    @cached_property
    def status(self) -> Status | None:
        return Status.decode(self.content)

    @cached_property
    def experiment(self) -> ExperimentStatus | None:
        return ExperimentStatus.decode(self.content)

    @cached_property
    def plain_object(self) -> ObjectStatus | None:
        return ObjectStatus.decode(self.content)


@dataclass(frozen=True)
class StatusSnapshot:
    """Holds the files' bytes, and parses one only when it is asked for."""

    tip: str = ""
    files: Mapping[str, _Version] = field(default_factory=dict)

    def at(self, history: History, tip: Commit | None) -> "StatusSnapshot":
        if tip is None:
            return StatusSnapshot()
        if tip.id == self.tip:
            return self
        files = {
            path: known
            if (known := self.files.get(path)) and known.blob == file.id
            else _Version(file.id, file.read())
            for path, file in history.files(tip.id).items()
        }
        return StatusSnapshot(tip.id, files)

    def read(self, path: str) -> bytes | None:
        return self.files[path].content if path in self.files else None

    def status(self, address: Address) -> Status | None:
        return file.status if (file := self.files.get(address.path)) else None

    def addresses(self) -> Iterator[Address]:
        return filter(None, map(Address.of, sorted(self.files)))

    def experiment(self, address: ExperimentAddress) -> ExperimentStatus | None:
        return file.experiment if (file := self.files.get(address.path)) else None

    def experiments(self) -> Iterator[ExperimentAddress]:
        return filter(None, map(ExperimentAddress.of, sorted(self.files)))

    def plain_object(self, address: ObjectAddress) -> ObjectStatus | None:
        return file.plain_object if (file := self.files.get(address.path)) else None

    def plain_objects(self) -> Iterator[ObjectAddress]:
        return filter(None, map(ObjectAddress.of, sorted(self.files)))

    def record(self, address: Where) -> Status | ExperimentStatus | ObjectStatus | None:
        if isinstance(address, ObjectAddress):
            return self.plain_object(address)
        return self.status(address) if isinstance(address, Address) else self.experiment(address)

    def changed_since(self, other: "StatusSnapshot") -> Iterator[Where]:
        paths = {*self.files, *other.files} if self.tip != other.tip else set()
        changed = (path for path in paths if self.files.get(path) is not other.files.get(path))
        return filter(None, map(address_at, changed))

    def shares_path(self, address: Address, path: str) -> bool:
        """Another cluster may read this service from the same files."""
        twins = (a for a in self.addresses() if a.service == address.service and a != address)
        return any(not twin or _overlap(twin.path, path) for twin in map(self.status, twins))

    def problems(self, cluster: str | None) -> Iterator[str]:
        for file in self.controller_files:
            if file.topic == PROBLEMS and cluster in (None, file.cluster):
                text = (self.read(file.path) or b"").decode(errors="replace")
                yield from (f"{file.cluster}: {line}" for line in text.splitlines())

    def deletions(self) -> Iterator[tuple[str, PendingDeletion]]:
        """Each with its cluster."""
        for file in self.controller_files:
            if file.topic == DELETION and (found := PendingDeletion.decode(self.read(file.path))):
                yield file.cluster, found

    @cached_property
    def controller_files(self) -> list[ControllerFile]:
        return sorted(filter(None, (ControllerFile.of(x) for x in self.files if x.count("/") == 1)))


def _overlap(one: str, other: str) -> bool:
    outer, inner = sorted((one, other), key=len)
    return PurePosixPath(inner).is_relative_to(outer)
