"""What services know of each other's use of spare room. `turns.py` has the rule that reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from reconciler.rollout.shortage import PODS, is_extended

GivenUp = Literal["", "pending", "spare"]  # its pods without a node, or all of its surge


@dataclass(frozen=True)
class Turn:
    """A step's pods lack room that other services may be using."""

    lacks: tuple[str, ...]
    in_quota: bool
    since: float
    is_blocked: bool = False  # nothing but more room would move it
    holder: str = ""  # the service that it comes after
    holder_rests: bool = False  # until a person acts
    gives_up: GivenUp = ""
    waits: bool = False  # for `holder` and nothing else, so its deadline does not run

    @property
    def note(self) -> str:
        what = "quota" if self.in_quota else " and ".join(self.lacks)
        why = f"needs the spare {what} first" if self.gives_up else f"is using the spare {what}"
        return f"waiting for its turn, as {self.holder} {why}"


@dataclass(frozen=True)
class RoomUse:
    """One service's part in it, which its ServiceRollout shows to the others."""

    service: str
    uses: tuple[str, ...] = ()  # the resources that its pods ask for
    node_selector: Mapping[str, str] = field(default_factory=dict)
    holds: bool = False  # pods beyond its size, or pods that are leaving
    goes_first: bool = False  # it is rolling back, or replacing pods that it has given up
    rests: bool = False  # until a person acts
    turn: Turn | None = None

    @property
    def is_blocked(self) -> bool:
        return self.turn is not None and self.turn.is_blocked

    @property
    def rank(self) -> tuple[object, ...]:
        """Of those that are blocked, the lower never waits for the higher."""
        since = self.turn.since if self.turn else 0
        return not self.goes_first, not self.holds, since, self.service

    def competes_with(self, other: "RoomUse") -> bool:
        """Its pods use what `other` lacks."""
        if not other.turn:
            return False
        lacks = other.turn.lacks
        if other.turn.in_quota:
            # A LimitRange may give any pod CPU and memory, but only its template gives it devices.
            is_used = any(not is_extended(name) or name in self.uses for name in lacks)
            return is_used and self.service.split("/")[0] == other.service.split("/")[0]
        ours, theirs = self.node_selector, other.node_selector
        shares_nodes = all(theirs.get(label, value) == value for label, value in ours.items())
        return shares_nodes and any(name == PODS or name in self.uses for name in lacks)
