"""Applies manifests, and collects what the API server refused."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import structlog

from reconciler.controller.decryption.secrets import CannotDecrypt
from reconciler.controller.headless import remake_if_needed
from reconciler.controller.informers.cluster import Cluster
from reconciler.core.objects import Manifest, ObjectKey
from reconciler.core.ownership import revision_of, service_of
from reconciler.core.text import one_line
from reconciler.kube.errors import InTheWay, Refused, UnknownKind

log = structlog.get_logger()

ADOPT_ADVICE = "; `adopt: true` would take it over"
_TERMINAL = (400, 409, 422)  # malformed, in the way, invalid; unlike a quota, which may clear
RETRY_REFUSED = 5.0


@dataclass(frozen=True)
class ApplyResult:
    """What stood in the way of a reconcile's writes."""

    refusal: str = ""
    terminal: bool = False
    may_be_lifted: bool = False
    cause: str = ""  # which write was refused, and how; unlike the wording, it does not vary
    notes: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()  # with other controllers
    retry_in: float | None = field(default=None, compare=False)


@dataclass
class Writes:
    """A refusal is noted and the reconcile goes on, so that it cannot block a rollback."""

    cluster: Cluster
    could_adopt: bool = False
    refusals: list[tuple[object, Refused]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    retries: list[float] = field(default_factory=list)
    undecrypted: set[str] = field(default_factory=set)  # revisions that lack a Secret

    @contextmanager
    def noting_refusal(self, subject: object) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            self.refusals.append((subject, error))

    @contextmanager
    def as_a_note(self, consequence: str) -> Iterator[None]:
        """For a write that the rollout can do without."""
        try:
            yield
        except Refused as error:
            self.notes.append(f"{consequence}: the cluster answered {error.status}")

    async def apply(self, manifests: Iterable[Manifest], *, may_be_plain: bool = False) -> None:
        for manifest in manifests:
            with self.noting_refusal(key := ObjectKey.of(manifest)):
                live = self.cluster.owned.get(key)
                if live and not (may_be_plain or service_of(live)):
                    raise Refused(f"{key} was applied as a plain object; remove it first", 409)
                await remake_if_needed(self.cluster, manifest)
                change = await self.cluster.applier.apply(manifest)
                if change.verb != "keep":
                    log.debug(change.verb, object=str(change.target))
                if change.conflict:
                    self.conflicts.append(change.conflict)
                if change.retry_in is not None:
                    self.retries.append(change.retry_in)

    async def apply_config(self, copies: Iterable[Manifest]) -> None:
        for copy in copies:
            try:
                plain = await self.cluster.secrets.copy_to_apply(copy)
            except CannotDecrypt as error:
                self.refusals.append((ObjectKey.of(copy), error))
                self.undecrypted.add(revision_of(copy))
            else:
                await self.apply([plain])

    @property
    def apply_result(self) -> ApplyResult:
        retry_in = min(self.retries, default=None)
        found = ApplyResult(
            notes=tuple(self.notes), conflicts=tuple(self.conflicts), retry_in=retry_in
        )
        if not self.refusals:
            return found
        subject, error = self.refusals[0]
        is_adoptable = self.could_adopt and isinstance(error, InTheWay) and not error.owner
        return replace(
            found,
            refusal=one_line(str(error), 500) + (ADOPT_ADVICE if is_adoptable else ""),
            terminal=isinstance(error, UnknownKind) or error.status in _TERMINAL,
            may_be_lifted=error.may_be_lifted,
            cause=f"{subject} {error.status}",
            retry_in=RETRY_REFUSED,
        )
