"""Each field that differs between two values, from what to what. Credentials stay hidden."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain, islice, zip_longest
from typing import Any

from reconciler.core.objects import Manifest
from reconciler.core.text import one_line

HIDDEN = "(hidden)"
TO = "\N{RIGHTWARDS ARROW}"
_MOST_LINES = 12
_LONGEST_VALUE = 80
_MOST_COMPARED = 2000  # lines of a file; comparing takes quadratic time
# `MAX_TOKENS` and `tokenizer` are a model server's settings, and `secretName` only points to one.
CREDENTIAL = re.compile(
    r"(?i)token(?!s|iz)|passw|passphrase|(?<![a-z])(?:pass|pwd|dsn)(?![a-z])|credential"
    r"|secret(?!s?(?:name|ref|keyref)\b)|auth(?!or(?!iz))|cookie|webhook.?url"
    r"|(?:api|access|account|private|signing|encryption|license|master).?key|[_-]key\b"
)
_OPAQUE = ("header", "cookie", "headers", "binaryData")
_UNSET: Any = object()


def changed_values(was: object, now: object, *, hidden: bool = False) -> list[str]:
    """At most a screenful. With `hidden`, no value is shown."""
    lines = _changes(was, now, "", hidden)
    shown = list(islice(lines, _MOST_LINES))
    more = sum(1 for _ in lines)
    return [*shown, f"and {more} more"] if more else shown


def changed_in_object(was: Manifest, now: Manifest) -> list[str]:
    """All of a Secret is hidden, since kubectl keeps a copy of its data in an annotation."""
    return changed_values(was, now, hidden=now["kind"] == "Secret")


def _changes(was: Any, now: Any, path: str, hidden: bool) -> Iterator[str]:
    if was == now:
        return
    both = [each for each in (was, now) if each is not _UNSET]
    if all(isinstance(each, dict) for each in both) and any(both):
        yield from _of_mappings(_or(was, {}), _or(now, {}), path, hidden)
    elif all(isinstance(each, list) for each in both) and any(both):
        yield from _of_lists(_or(was, []), _or(now, []), path, hidden)
    elif hidden:
        shown = ("unset" if each is _UNSET else HIDDEN for each in (was, now))
        yield f"{path} {f' {TO} '.join(shown)}"
    elif all(isinstance(each, str) for each in (was, now)) and "\n" in was + now:
        yield from _of_files(was, now, path)
    else:
        yield f"{path} {_pair(was, now)}"


def _or(value: Any, empty: object) -> Any:
    return empty if value is _UNSET else value


def _of_mappings(was: Manifest, now: Manifest, path: str, hidden: bool) -> Iterator[str]:
    for key in dict.fromkeys([*now, *was]):
        is_hidden = hidden or bool(CREDENTIAL.search(str(key))) or key in _OPAQUE
        where = f"{path}.{key}" if path else str(key)
        yield from _changes(was.get(key, _UNSET), now.get(key, _UNSET), where, is_hidden)


def _of_lists(was: list[Any], now: list[Any], path: str, hidden: bool) -> Iterator[str]:
    old, new = _by_name(was), _by_name(now)
    if old is not None and new is not None:
        for name in dict.fromkeys([*new, *old]):
            is_hidden = hidden or bool(CREDENTIAL.search(name))
            pair = (old.get(name, _UNSET), new.get(name, _UNSET))
            if all(each is _UNSET or each.keys() == {"value"} for each in pair):
                pair = (_value_of(pair[0]), _value_of(pair[1]))
            yield from _changes(*pair, f"{path}[{name}]", is_hidden)
        if [name for name in old if name in new] != [name for name in new if name in old]:
            yield f"{path} is in another order"
    elif any(isinstance(each, dict | list) for each in chain(was, now)) or hidden:
        for index, pair in enumerate(zip_longest(was, now, fillvalue=_UNSET)):
            yield from _changes(*pair, f"{path}[{index}]", hidden)
    else:
        yield from _of_words(was, now, path)


def _value_of(item: Any) -> Any:
    return item if item is _UNSET else item["value"]


def _by_name(items: list[Any]) -> dict[str, Manifest] | None:
    if not all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in items):
        return None
    named = {each["name"]: {k: v for k, v in each.items() if k != "name"} for each in items}
    return named if len(named) == len(items) else None


def _of_words(was: list[Any], now: list[Any], path: str) -> Iterator[str]:
    """Such as a command's arguments. A value is shown with the flag that precedes it."""
    old, new = _with_flags(was), _with_flags(now)
    if len(old) == len(new) == 1:
        yield from _changes(old[0], new[0], path, hidden=False)
        return
    for _, gone, come in _hunks(old, new):
        sides = (" ".join(map(_masked, each)) if each else _UNSET for each in (gone, come))
        yield f"{path} {_pair(*sides, mask=False)}"


def _with_flags(words: list[Any]) -> list[str]:
    joined: list[str] = []
    for before, word in zip(["", *map(str, words)], map(str, words), strict=False):
        if re.fullmatch(r"-[-\w.]+", before) and not word.startswith("--"):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def _of_files(was: str, now: str, path: str) -> Iterator[str]:
    """A credential's name and its value may be on different lines, so any name hides them all."""
    old, new = was.split("\n"), now.split("\n")
    is_hidden = any(CREDENTIAL.search(text) or "PRIVATE KEY" in text for text in (was, now))
    for start, gone, come in _hunks(old, new):
        if is_hidden:
            yield f"{path}, line {start + 1} {HIDDEN} {TO} {HIDDEN}"
        else:
            sides = ("\n".join(each) if each else _UNSET for each in (gone, come))
            yield f"{path}, line {start + 1} {_pair(*sides)}"


def _hunks(old: list[str], new: list[str]) -> Iterator[tuple[int, list[str], list[str]]]:
    if max(len(old), len(new)) > _MOST_COMPARED:
        start = _shared(old, new)
        yield start, old[start:], new[start:]
        return
    for verb, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        if verb != "equal":
            yield c, old[a:b], new[c:d]


def _shared(one: Any, other: Any) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _pair(was: object, now: object, *, mask: bool = True) -> str:
    """Long values are shown from shortly before where they part."""
    texts = [_text(each, mask) for each in (was, now)]
    is_long = max(map(len, texts)) > _LONGEST_VALUE
    if is_long and (start := _shared(*texts) - _LONGEST_VALUE // 4) > 0:
        texts = [f"\N{HORIZONTAL ELLIPSIS}{each[start:]}" for each in texts]
    return f" {TO} ".join(one_line(each, _LONGEST_VALUE) for each in texts)


def _text(value: object, mask: bool) -> str:
    if value is _UNSET:
        return "unset"
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    text = one_line(_masked(text) if mask else text, len(text) + len(HIDDEN) + 4)
    return text or '""'


def _masked(text: str) -> str:
    """Whatever follows a credential's name, as in `--api-key=…` or a URL's `?token=…`."""
    if (name := CREDENTIAL.search(text)) and (gap := re.search(r"[=:\s]", text[name.end() :])):
        return text[: name.end() + gap.end()] + HIDDEN
    return HIDDEN if "PRIVATE KEY" in text else text
