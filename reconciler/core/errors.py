"""Failures that are the user's or the world's, and so get a message and no traceback."""

from dataclasses import dataclass
from enum import IntEnum


@dataclass(frozen=True, order=True)
class Place:
    path: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


class Fetch(IntEnum):
    """What a problem has to do with a remote chart or base."""

    NOTHING = 0
    PENDING = 1
    UNREACHABLE = 2
    REFUSED = 3  # the server answered, and has no such thing or sent something else


@dataclass(frozen=True, order=True)
class Problem:
    """What is wrong in a file, and how to fix it."""

    place: Place
    message: str
    fetch: Fetch = Fetch.NOTHING

    @property
    def may_pass(self) -> bool:
        """With no change to any file."""
        return self.fetch in (Fetch.PENDING, Fetch.UNREACHABLE)

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class BadInput(Exception):
    """Exit status 2."""


class Invalid(BadInput):
    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


class NothingToDo(Exception):
    """Not a failure: the command says why, and commits nothing."""


class Unreachable(Exception):
    """Git or the cluster is out of reach. Exit status 4."""
