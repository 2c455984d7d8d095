"""The PromQL that the judge asks.

Prometheus subtracts each series' earlier reading itself. So the judge need remember only a time,
however many pods there are.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from reconciler.core.objects import dig
from reconciler.providers.base import ProviderError
from reconciler.providers.common.prometheus_api import ask, result_of, samples_of
from reconciler.spec.judge import metric_name
from reconciler.spec.providers import PrometheusServer

_BEFORE_THE_RUN = 300_000  # ms in which a series' earlier reading is looked for
_LONGEST_GAP = 3_600_000
# Powers of two are edges of a native histogram at every usual resolution, so pods that differ in
# theirs still compare exactly. These reach from about 0.1 ms to a quarter of an hour.
_NATIVE_POWERS = {"seconds": range(-13, 11), "milliseconds": range(-3, 21)}


class Span(NamedTuple):
    """In whole milliseconds, as Prometheus keeps time, so that neighbours meet exactly."""

    start: int
    end: int


async def newest_sample(server: PrometheusServer, selector: str) -> int | None:
    times = _values(await ask(server, "query", {"query": f"max(timestamp({selector}))"}))
    return round(times[0] * 1000) if times else None


async def has_existed(server: PrometheusServer, selector: str) -> bool:
    """At any time in the last day."""
    query = f"count(last_over_time({selector}[1d]))"
    return bool(_values(await ask(server, "query", {"query": query})))


async def label_sets(
    server: PrometheusServer, selector: str, labels: Iterable[str]
) -> list[dict[str, str]]:
    query = f"count by ({','.join(sorted(labels))}) ({selector})"
    data = await ask(server, "query", {"query": query})
    return [dig(series, "metric", default={}) for series in dig(data, "result", default=[])]


async def increase(server: PrometheusServer, selector: str, span: Span, began: int) -> float:
    return sum(_values(await _increases(server, selector, span, began)))


async def buckets(
    server: PrometheusServer, selector: str, span: Span, began: int
) -> dict[float, float]:
    if powers := _NATIVE_POWERS.get(metric_name(selector).rpartition("_")[2]):
        return await _native_buckets(server, selector, span, [2.0**n for n in powers])
    data = await _increases(server, selector, span, began)
    found: dict[float, float] = defaultdict(float)
    for value, series in zip(_values(data), dig(data, "result", default=[]), strict=True):
        try:
            found[float(dig(series, "metric", "le", default=""))] += value  # "1" is "1.0"
        except ValueError:
            raise ProviderError(f"{selector} has a series whose `le` is no number") from None
    return dict(found)


async def points(server: PrometheusServer, query: str, span: Span, step: float) -> list[float]:
    """The mean of the query's series, at each step."""
    form = {
        "query": f"avg(({query}\n) > -Inf < Inf)",  # it may end in a comment
        "start": _seconds(span.start),
        "end": _seconds(span.end),
        "step": f"{step:.3f}",
    }
    return _values(await ask(server, "query_range", form))


async def _increases(server: PrometheusServer, selector: str, span: Span, began: int) -> object:
    """Exact, unlike increase(). A series that is new, or has dropped, counts from zero.

    last_over_time sees a pod that has since gone, and looks past failed scrapes, after which
    an old series would seem new. If one bucket has dropped, its whole histogram has restarted.
    """
    length = span.end - span.start
    reach = min(span.start - began + _BEFORE_THE_RUN, _LONGEST_GAP)
    now = f"last_over_time({selector}[{length}ms])"
    then = f"last_over_time({selector}[{reach}ms] offset {length}ms)"
    each = f"({now} - ({then} unless ignoring(le) ({now} < {then}))) or {now}"
    query = f"sum by (le) (({each}) >= 0 < Inf)"
    return await ask(server, "query", {"query": query, "time": _seconds(span.end)})


async def _native_buckets(
    server: PrometheusServer, selector: str, span: Span, edges: list[float]
) -> dict[float, float]:
    """Only series that are there at both ends of the span count, so no request counts twice.

    Early versions can neither subtract native histograms nor apply last_over_time to them.
    """
    now, then = selector, f"{selector} offset {span.end - span.start}ms"
    not_restarted = f"{then} and (histogram_count({now}) >= histogram_count({then}))"
    sums = []
    for each in (f"{now} and {then}", not_restarted):
        data = await ask(server, "query", {"query": f"sum({each})", "time": _seconds(span.end)})
        if not isinstance(found := samples_of(data), list) or float in map(type, found):
            raise ProviderError(f"{selector} is no native histogram: add _bucket to its name")
        sums.append([bucket for histogram in found for bucket in histogram["buckets"]])
    return {
        edge: max(0, _up_to(edge, sums[0]) - _up_to(edge, sums[1])) for edge in (*edges, math.inf)
    }


def _up_to(edge: float, buckets: list[dict[str, Any]]) -> float:
    return float(sum(each["count"] for each in buckets if each["upper"] <= edge))


def _values(data: object) -> list[float]:
    values = result_of(data)
    return values if isinstance(values, list) else [values]


def _seconds(milliseconds: int) -> str:
    return f"{milliseconds / 1000:.3f}"
