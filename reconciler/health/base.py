"""What a health rule returns, and how rules read a status, which may have any shape."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from reconciler.core.objects import Manifest, dig, mappings
from reconciler.core.text import one_line

_LONGEST_REASON, _LONGEST_MESSAGE = 80, 400


class HealthState(StrEnum):
    CURRENT = "Current"
    IN_PROGRESS = "InProgress"
    FAILED = "Failed"
    TERMINATING = "Terminating"


@dataclass(frozen=True)
class ObjectHealth:
    state: HealthState
    reason: str  # one word for the kind of message
    message: str  # one bounded line. It has no count that changes with each pod.
    progress: int = 0  # grows as it comes nearer to Current
    is_faulty: bool = False  # something is wrong, though it may yet mend
    is_waiting: bool = False  # for a person or another object, which may rightly take for ever

    @classmethod
    def current(cls, message: str) -> Self:
        return cls(HealthState.CURRENT, "Current", message)

    @classmethod
    def in_progress(cls, reason: str, message: str, progress: int = 0) -> Self:
        return cls(HealthState.IN_PROGRESS, reason, message, progress)

    @classmethod
    def waiting(cls, reason: str, message: str) -> Self:
        return cls(HealthState.IN_PROGRESS, reason, message, is_waiting=True)

    @classmethod
    def faulty(cls, reason: str, message: str) -> Self:
        return cls(HealthState.IN_PROGRESS, reason, bounded(message), is_faulty=True)


def bounded(message: str) -> str:
    return one_line(message, _LONGEST_MESSAGE)


def condition(live: Manifest, type_: str, *statuses: str) -> Manifest | None:
    """The condition of this type, if it has one of these statuses. Without any, all will do."""
    conditions = mappings(dig(live, "status", "conditions"))
    found = next((each for each in conditions if each.get("type") == type_), None)
    return found if found and (not statuses or found.get("status") in statuses) else None


def words_of(report: Manifest) -> tuple[str, str]:
    """The reason and the message of a condition or of a container's state."""
    reason, message = (
        text if isinstance(text := report.get(field), str) else ""
        for field in ("reason", "message")
    )
    said = bounded(": ".join(filter(None, [reason, message])))
    otherwise = f"{report.get('type')} is {report.get('status')}"
    return one_line(reason or otherwise, _LONGEST_REASON), said or otherwise


def quoting(state: HealthState, report: Manifest) -> ObjectHealth:
    return ObjectHealth(state, *words_of(report))
