"""Regular expressions for routers, in RE2's syntax.

Routers disagree on whether an expression must match a whole header, so ours are anchored. Hardly
any can match a cookie, so that becomes an expression for the Cookie header.
"""

import re
from typing import Any

# A class, an escape, a group's opening, a repetition, or any other character.
_TOKEN = re.compile(
    r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"
    r"|\\[xpP]\{[^}]*\}|\\x..|\\[pP].|\\[0-7]{1,3}|\\."
    r"|\(\?P?<\w+>|\(\?[-a-zA-Z]*[:)]|\{\d+(?:,\d*)?\}|."
)
_ANCHORS = ("^", "$", r"\A", r"\z")


def checked(expression: str) -> str:
    _compiled(expression)
    if r"\Q" in tokens(expression):
        raise ValueError(r"not every router has \Q; put a backslash before each special character")
    return expression


def matches(expression: str, text: str) -> bool:
    return bool(_compiled(expression).fullmatch(text))


def tokens(expression: str) -> list[str]:
    return _TOKEN.findall(expression)


def literal(text: str) -> str:
    """An expression for just this text."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def whole(expression: str) -> str:
    return f"^(?:{expression})$"


def for_cookie(name: str, expression: str) -> str:
    """For a Cookie header in which that cookie's whole value matches, and no more than it."""
    parts = tokens(expression)
    parts = parts[parts[0] == "^" : len(parts) - (parts[-1] == "$")]
    for part in parts:
        if part in _ANCHORS:
            raise ValueError(f"must match the whole value anyway, so remove the {part} inside it")
        if part[0] in "[\\;" and matches(part, ";"):
            raise ValueError(f"{part} can match the ; that ends a cookie; use . or leave ; out")
    value = "".join("[^;]" if part == "." else part for part in parts)
    return f"^(?:.*; *)?{literal(name)}=(?:{value})(?:;.*)?$"


def _compiled(expression: str) -> Any:
    import re2  # here, as few repositories need it

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(expression, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"is not a regular expression in RE2's syntax: {cause}") from None
