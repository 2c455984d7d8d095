"""How long statuses are gathered before a push. GitHub asks for at most six pushes a minute."""

import math
from dataclasses import dataclass
from typing import Self

from reconciler.rollout.progress import Phase
from reconciler.status.objects import ObjectStatus
from reconciler.status.record import Record, Status

SPACING = 10.0  # seconds between pushes, in the long run
_BURST = 6  # pushes that need not wait
_RESERVE = 12  # and more of those, for what somebody waits for


def is_routine(record: Record | None) -> bool:
    """A step of a rollout that goes on by itself."""
    if isinstance(record, ObjectStatus):
        return record.phase == Phase.PROGRESSING
    return (
        isinstance(record, Status)
        and record.phase in (Phase.PROGRESSING, Phase.WAITING)
        and record.gate.is_routine
    )


@dataclass(frozen=True)
class PushRate:
    ahead: float = 0  # of the long-run rate, in pushes, as of the last one
    pushed_at: float = -math.inf

    def after_push(self, now: float) -> Self:
        return type(self)(min(self._ahead_at(now) + 1, _BURST + _RESERVE), now)

    def wait(self, now: float, *, is_awaited: bool) -> float:
        if self._ahead_at(now) + 1 <= _BURST + (_RESERVE if is_awaited else 0):
            return 0
        return max(0, self.pushed_at + SPACING - now)

    def _ahead_at(self, now: float) -> float:
        return max(0, self.ahead - (now - self.pushed_at) / SPACING)
