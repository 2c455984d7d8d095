"""Instant and range queries to Prometheus, or to anything that speaks its HTTP API."""

from typing import Any

from reconciler.analysis.conditions.judge import evaluate_time
from reconciler.kube import clock
from reconciler.providers.base import MeasurementContext, MetricProvider, ProviderError
from reconciler.providers.common.prometheus_api import ask, samples_of
from reconciler.spec.providers import Filled, Period, PrometheusServer
from reconciler.spec.scalars import parse_duration
from reconciler.spec.schema import Model


class RangeQuery(Model):
    start: Filled
    end: Filled
    step: Period


class Prometheus(PrometheusServer):
    query: Filled
    range_query: RangeQuery | None = None


class PrometheusProvider(MetricProvider[Prometheus]):
    name = "prometheus"
    options = Prometheus
    time_fields = (("rangeQuery", "start"), ("rangeQuery", "end"))

    async def measure(self, options: Prometheus, context: MeasurementContext) -> float | list[Any]:
        form = {"query": options.query}
        if options.range_query:
            form |= _range(options.range_query, clock.now())
        return samples_of(
            await ask(options, "query_range" if options.range_query else "query", form)
        )


def _range(span: RangeQuery, now: float) -> dict[str, str]:
    form = {"step": str(parse_duration(span.step))}
    for name, expression in (("start", span.start), ("end", span.end)):
        try:
            form[name] = f"{evaluate_time(expression, now):.3f}"
        except ValueError as error:
            raise ProviderError(f"rangeQuery.{name}: {error}") from None
    return form
