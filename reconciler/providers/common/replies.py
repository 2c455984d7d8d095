"""Reads a metric server's answer, and trusts no part of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from reconciler.providers.base import ProviderError


@contextmanager
def expecting(who: str) -> Iterator[None]:
    """Around code that takes an answer apart as if it had the documented shape."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError):
        message = f"{who} sent something other than a query's answer: check the address"
        raise ProviderError(message) from None


def number(value: Any) -> float:
    """JSON has no NaN or infinity, so those come as text."""
    if not isinstance(value, float | str):
        raise TypeError
    return float(value)


def only_series(series: Iterable[Iterable[Any]]) -> list[float]:
    """The known values of the one series that has any.

    Argo Rollouts judges the first of several, so a fault in any other would pass.
    """
    known = ([number(value) for value in each if value is not None] for each in series)
    first, *others = [values for values in known if values] or [[]]
    if others:
        advice = "combine them in the query, as with max or sum"
        raise ProviderError(f"the query gives {len(others) + 1} series, and not one: {advice}")
    return first
