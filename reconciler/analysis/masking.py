"""Hides the values of Secrets in whatever a server or a library says back."""

import base64
import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from urllib.parse import quote, quote_plus

MASK = "*****"
_PIECE = 8  # this much of a value is hidden by itself, since an echo may have been cut short
_LONGEST = 10_000


def masked(text: str, secrets: Iterable[str]) -> str:
    forms = {_folded(form) for secret in secrets for form in _forms(secret) if form.strip()}
    pieces = {form[i : i + _PIECE] for form in forms for i in range(max(len(form) - _PIECE, 0) + 1)}
    folded = _folded(text[: _LONGEST + _PIECE])
    hidden: set[int] = set()
    for size in set(map(len, pieces)):
        for start in range(len(folded)):
            if folded[start : start + size] in pieces:
                hidden.update(range(start, start + size))
    stretches = groupby(enumerate(text[:_LONGEST]), lambda each: each[0] in hidden)
    return "".join(MASK if hide else "".join(c for _, c in each) for hide, each in stretches)


def may_quote(text: str, secret: str) -> bool:
    """A quick test for a short text, where most of many long secrets have no part in it."""
    pieces = (text[start : start + _PIECE] for start in range(len(text) - _PIECE + 1))
    return secret in text or any(piece in secret for piece in pieces)


def _folded(text: str) -> str:
    """In lower case, as hosts and escapes may come back, and of the same length."""
    return "".join(c.lower()[0] for c in text)


def _forms(secret: str) -> Iterator[str]:
    for text in {secret, secret.strip(), " ".join(secret.split())}:
        yield from (text, repr(text)[1:-1], quote(text), quote(text, safe=""), quote_plus(text))
        yield from (json.dumps(text, ensure_ascii=escape)[1:-1] for escape in (True, False))
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(text.encode()).decode()
            # Inside a longer text, such as user:password, it starts at any of three offsets.
            for offset in range(3):
                data = bytes(offset) + text.encode()
                if len(own := encode(data)[(offset * 4 + 2) // 3 : len(data) * 4 // 3]) > 3:
                    yield own.decode()
