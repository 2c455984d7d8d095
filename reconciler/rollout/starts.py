"""Pods that are slow to start, and the time that they are given before the deadline counts.

The kubelet gives every new pod its startup probe's time afresh. If we did too, a pod that is
deleted and made again whenever it crashes would never fail. So the time is added up by the
container's name, over all pods, and is given again only after one more pod has become ready.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from reconciler.spec.scalars import format_duration
from reconciler.spec.start_time import WARM_UP

_ALLOWED = re.compile(
    r"(?:its probes allow|warming up, for at most) (?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?"
)


@dataclass(frozen=True, order=True)
class Start:
    """What one unready pod is busy with."""

    container: str
    allowance: float  # seconds

    @property
    def note(self) -> str:
        allowance = format_duration(self.allowance)
        if self.container == WARM_UP:
            return f"a pod is warming up, for at most {allowance}"
        return f"container {self.container} is starting, and its probes allow {allowance}"

    @property
    def overrun(self) -> str:
        allowance = format_duration(self.allowance)
        if self.container == WARM_UP:
            return f"the warm-up has not succeeded in {allowance}: see the log of {WARM_UP}"
        return (
            f"container {self.container} has not started in the {allowance} that its probes allow"
        )


def allowance_in(message: str) -> float:
    """Reads a `Start.note` back from a status. 0 if it has none."""
    found = _ALLOWED.search(message)
    hours, minutes, seconds = map(int, found.groups("0")) if found else (0, 0, 0)
    return 3600 * hours + 60 * minutes + seconds


@dataclass(frozen=True)
class StartTimer:
    used: Mapping[str, float] = field(default_factory=dict)  # seconds, by container
    ready: int = 0  # the most pods that have been ready while others started
    running: tuple[str, ...] = ()  # the containers that the time until the next reading goes to
    note: str = ""  # for the status, once a start has lasted

    def allowed(self, starts: Iterable[Start]) -> list[Start]:
        return [each for each in starts if self.used.get(each.container, 0) < each.allowance]

    def overrun(self, starts: Iterable[Start]) -> str:
        late = (each for each in starts if not self.allowed([each]))
        return next((each.overrun for each in late), "")

    def read(
        self, passed: float, starts: Sequence[Start], ready: int, lasting: float
    ) -> "StartTimer":
        """A start that has taken `lasting` seconds is worth a note, which is a commit."""
        used = {name: self.used.get(name, 0) + passed for name in self.running if passed}
        timer = replace(self, used={**self.used, **used})
        if starts and ready > self.ready:
            timer = replace(timer, used={}, ready=ready)
        allowed = timer.allowed(starts)
        told = (
            x for x in allowed if x.note == self.note or timer.used.get(x.container, 0) >= lasting
        )
        note = min((each.note for each in told), default="")
        return replace(timer, running=tuple(each.container for each in allowed), note=note)

    def rounded(self, step: float) -> "StartTimer":
        used = {name: time - time % step for name, time in self.used.items() if time >= step}
        return replace(self, used=used, ready=self.ready if used else 0, running=())
