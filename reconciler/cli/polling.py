"""Asks a remote again and again, and sits out the times when it is away."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from reconciler.cli.output import complain
from reconciler.core.errors import Unreachable

T = TypeVar("T")


class Poller(Generic[T]):
    def __init__(self, poll: Callable[[], T], interval: float, *, quiet: bool = False) -> None:
        self.trouble = ""  # while the remote is away
        self._deadline = math.inf
        self._poll, self._interval, self._quiet = poll, interval, quiet

    def extend(self, seconds: float) -> None:
        self._deadline += seconds

    def until(self, deadline: float = math.inf) -> Iterator[T]:
        """Repeats the last answer while there is no new one. The first poll must work, or a
        mistyped URL would be waited for."""
        self._deadline = deadline
        yield (found := self._poll())
        while (left := self._deadline - time.monotonic()) > 0:
            time.sleep(min(self._interval, left))
            try:
                found, trouble = self._poll(), ""
            except Unreachable as error:
                trouble = str(error)
            if bool(trouble) != bool(self.trouble) and not self._quiet:
                complain(
                    f"reconciler: {trouble}; trying again"
                    if trouble
                    else "reconciler: Git answers again"
                )
            self.trouble = trouble
            yield found
