"""Keeps controllers that have one cluster name from writing over each other's statuses.

A status names the cluster that wrote it. Another cluster may be its rebuilt successor, or a second
one. So it asks, by a file on the status branch, and one that still runs answers by deleting it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from reconciler.controller.settings import Settings
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.kube.errors import Outside
from reconciler.status.commits import Where, address_at
from reconciler.status.record import QUESTION, Address, ControllerFile
from reconciler.status.snapshot import StatusSnapshot

PATIENCE = 30.0  # seconds, or three of our own intervals


@dataclass(frozen=True)
class NameConflicts:
    """Each is known by its cluster's id."""

    in_the_way: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # with their files
    asked_at: Mapping[str, float] = field(default_factory=dict)
    alive: frozenset[str] = frozenset()
    gone: frozenset[str] = frozenset()

    def writer_of(self, address: Where, latest: StatusSnapshot, settings: Settings) -> str:
        """The other cluster whose file this is, if any."""
        if f"clusterId: {settings.cluster_id}\n".encode() in (latest.read(address.path) or b""):
            return ""  # without parsing it
        status = latest.record(address)
        theirs = status.cluster_id if status else ""
        return "" if theirs == settings.cluster_id or theirs in self.gone else theirs

    def after(
        self, withheld: Mapping[Where, str], latest: StatusSnapshot, settings: Settings, now: float
    ) -> "NameConflicts":
        """What the branch shows after a push."""
        files: dict[str, list[str]] = {}
        for address, theirs in withheld.items():
            files.setdefault(theirs, []).append(address.path)
        standing = {x for x in files if latest.read(_question(x, settings).path)}
        asked_at = {x: self.asked_at.get(x, now) for x in standing}
        patience = max(PATIENCE, 3 * settings.interval)
        gone = self.gone | {x for x, at in asked_at.items() if now - at >= patience}
        alive = self.alive | ((self.asked_at.keys() & files.keys()) - standing - gone)
        # A question stays as it was first put, since each change would be a commit.
        kept = {x: self.in_the_way.get(x) or tuple(sorted(files[x])) for x in files.keys() - gone}
        return replace(self, in_the_way=kept, asked_at=asked_at, alive=alive, gone=gone)

    def files(
        self, latest: StatusSnapshot, settings: Settings
    ) -> dict[ControllerFile, bytes | None]:
        """Our questions, and our answers."""
        wanted: dict[ControllerFile, bytes | None] = {}
        for file in (each for each in latest.controller_files if each.topic == QUESTION):
            theirs = file.writer.partition(".")[0]
            is_for_us = (file.cluster, theirs) == (settings.cluster, settings.cluster_id)
            is_ours = file.writer == _question(theirs, settings).writer
            if is_ours or (is_for_us and _names_our_work(latest.read(file.path), settings)):
                wanted[file] = None
        for theirs in self.in_the_way.keys() - self.alive:
            file, paths = _question(theirs, settings), self.in_the_way[theirs]
            if theirs in self.asked_at and not latest.read(file.path):
                continue  # it has just been answered
            wanted[file] = "".join(f"{path}\n" for path in paths).encode()
        return wanted

    def problems(self, settings: Settings) -> Iterator[str]:
        if self.alive & self.in_the_way.keys():
            yield (
                f"another cluster already runs as --cluster {settings.cluster}, so the statuses of "
                f"the cluster {settings.cluster_id} are held back; give it a name of its own"
            )


def _question(theirs: str, settings: Settings) -> ControllerFile:
    return ControllerFile(
        settings.cluster, QUESTION, f"{theirs}.{settings.cluster_id}.{settings.writer}"
    )


def _names_our_work(question: bytes | None, settings: Settings) -> bool:
    paths = (question or b"").decode(errors="replace").splitlines()
    addresses = filter(None, map(address_at, paths))
    keys = (subject_of(address) for address in addresses)
    return any(settings.reaches(key.namespace) and settings.shard.holds(key) for key in keys)


def own_lists(
    texts: Mapping[str, bytes], latest: StatusSnapshot, settings: Settings, *, has_namesake: bool
) -> dict[ControllerFile, bytes | None]:
    """This controller's file of each topic. Those that nobody is left to clear are deleted."""
    apart = f"{settings.writer}~{settings.cluster_id}"  # a namesake may have our owner too

    def is_stale(file: ControllerFile) -> bool:
        is_near = file.cluster == settings.cluster and "~" not in file.writer and not has_namesake
        return file.writer == apart or (is_near and settings.has_replaced(file.writer))

    writer = apart if has_namesake else settings.writer
    stale = dict.fromkeys(x for x in latest.controller_files if x.topic in texts and is_stale(x))
    return stale | {
        ControllerFile(settings.cluster, x, writer): text or None for x, text in texts.items()
    }


def is_left_to_others(
    address: Where, latest: StatusSnapshot, settings: Settings, *, removes: bool
) -> bool:
    """Outside its namespaces, a controller writes only a status that no other has written."""
    if settings.reaches(subject_of(address).namespace) or not latest.read(address.path):
        return False
    status = latest.status(address) if isinstance(address, Address) else None
    return not (removes and status and Outside.WORDS in status.message)


def subject_of(address: Where) -> ServiceKey | ObjectKey:
    return address.service if isinstance(address, Address) else address.key
