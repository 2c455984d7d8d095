"""Turns pending statuses into commits, so that `git log` reads as the release history."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import TypeVar

from reconciler.core.text import commit_text, one_line
from reconciler.git.commits import Edit
from reconciler.rollout.progress import Phase
from reconciler.status.experiments import ExperimentAddress, ExperimentStatus
from reconciler.status.objects import ObjectAddress, ObjectStatus
from reconciler.status.record import Address, Record, Status

SKIP_MARKER = "[skip ci]"
_SUBJECT_LENGTH = 100

Where = Address | ExperimentAddress | ObjectAddress
PendingRecords = Sequence[Record | None]  # oldest first; None says that its subject is gone
R = TypeVar("R", bound=Record)


def address_at(path: str) -> Where | None:
    return Address.of(path) or ExperimentAddress.of(path) or ObjectAddress.of(path)


def unrecorded(pending: Sequence[R | None], content: bytes | None) -> Sequence[R | None]:
    """The pending records that come after what its file already holds."""
    for index in reversed(range(len(pending))):
        if (status := pending[index]) and status.is_in(content):
            is_edited = index == len(pending) - 1 and not status.is_exactly(content)
            return pending[index + (not is_edited) :]
    if pending and pending[0] is None and content is None:
        return pending[1:]
    return pending


def edits(
    all_pending: Mapping[Where, PendingRecords],
    read: Callable[[str], bytes | None],
    *,
    skip_ci: bool,
) -> list[Edit]:
    """Commit n carries the n-th new status of every service, so no stage of any is skipped."""
    columns = [
        [(address, status) for status in unrecorded(pending, read(address.path))]
        for address, pending in sorted(all_pending.items())
    ]
    rounds = ([entry for entry in row if entry] for row in zip_longest(*columns))
    return [
        Edit(
            marked(_message(entries), skip_ci=skip_ci),
            {
                path: content
                for address, status in entries
                for path, content in _files(address, status, all_pending[address], read).items()
            },
        )
        for entries in rounds
    ]


def _files(
    address: Where,
    status: Record | None,
    pending: PendingRecords,
    read: Callable[[str], bytes | None],
) -> dict[str, bytes | None]:
    files = {address.path: status.encode() if status else None}
    if isinstance(address, Address):
        last = None if status else next(filter(None, reversed(pending)), None)
        last = last or (None if status else Status.decode(read(address.path)))
        if isinstance(last, Status) and last.stable_revision not in ("", last.revision):
            files[address.removed_path] = last.encode()
        elif read(address.removed_path) is not None:
            files[address.removed_path] = None
    return files


def marked(message: str, *, skip_ci: bool) -> str:
    return f"{message}\n\n{SKIP_MARKER}\n" if skip_ci else f"{message}\n"


def _message(entries: list[tuple[Where, Record | None]]) -> str:
    lines = [_line(address, status) for address, status in entries]
    noun = "services" if all(isinstance(each, Address) for each, _ in entries) else "changes"
    subject = lines[0] if len(lines) == 1 else f"{len(lines)} {noun}, first {lines[0]}"
    if len(lines) == 1 and len(subject) <= _SUBJECT_LENGTH:
        return subject
    return "\n".join([one_line(subject, _SUBJECT_LENGTH), "", *lines])


def name_of(address: Where) -> str:
    if isinstance(address, ExperimentAddress):
        return f"experiment {address.name}"
    return str(address.service if isinstance(address, Address) else address.key)


def _line(address: Where, status: Record | None) -> str:
    where = "" if address.cluster == "default" else f" in {address.cluster}"
    name = name_of(address)
    if isinstance(status, ExperimentStatus | ObjectStatus):
        return f"{name}{where}: {status.phase}, {commit_text(status.message)}"
    if not isinstance(status, Status):
        return f"{name}{where}: removed"
    moving = status.phase in (Phase.PROGRESSING, Phase.WAITING, Phase.PAUSED) and status.stage
    traffic = f" at {status.traffic}%" if moving else ""
    return f"{name}{where}: {status.phase}{traffic}, {commit_text(status.summary)}"
