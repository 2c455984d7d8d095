"""Requests that a stage sends somewhere other than where the revisions' weights would."""

from dataclasses import dataclass
from typing import Literal

# A header's name with its exact value, or with an expression that is anchored at both ends.
Header = tuple[str, str] | tuple[str, str, Literal["regex"]]


def is_regex(header: Header) -> bool:
    return len(header) > 2


def header_fields(header: Header) -> dict[str, str | None]:
    name, text = header[:2]
    value, regex = (None, text) if is_regex(header) else (text, None)
    return {"name": name, "value": value, "regex": regex}


@dataclass(frozen=True)
class HeaderMirrorRouting:
    canary: str = ""  # the revision that gets the matching and the mirrored requests
    header: Header | None = None
    mirror: int = 0  # percent


NO_HEADER_MIRROR = HeaderMirrorRouting()
