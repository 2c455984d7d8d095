"""One number from Datadog: a series' newest point in API v1, or a scalar in v2."""

import os
from typing import Annotated, Any, Self

from pydantic import model_validator
from yarl import URL

from reconciler.core.objects import Manifest, dig
from reconciler.kube import clock
from reconciler.net.client import Request, below, parse_url, post_json, server_of
from reconciler.providers.base import MeasurementContext, MetricProvider
from reconciler.providers.common.login import log_in
from reconciler.providers.common.profiles import read_profile
from reconciler.providers.common.replies import expecting, only_series
from reconciler.spec.providers import Filled, OwnServer, Period, SecretName, choice
from reconciler.spec.scalars import parse_duration
from reconciler.spec.schema import FieldError, Model

_ADDRESS = "https://api.datadoghq.com"
_VARIABLES = ("DD_ADDRESS", "DD_API_KEY", "DD_APP_KEY")
_AGGREGATORS = ("avg", "min", "max", "sum", "last", "percentile", "mean", "l2norm", "area")


class SecretRef(Model):
    name: SecretName = ""
    namespaced: bool = False


class Datadog(OwnServer):
    api_version: Annotated[str, choice("v1", "v2")] = "v1"
    query: str = ""
    queries: dict[str, Filled] = {}
    formula: str = ""
    aggregator: Annotated[str, choice("", *_AGGREGATORS)] = ""
    interval: Period = "5m"
    request_timeout: Period = "10s"
    secret_ref: SecretRef = SecretRef()

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if bool(self.query.strip()) == bool(self.queries):
            raise ValueError("needs exactly one of query and queries")
        for field in ("queries", "formula", "aggregator"):
            if self.api_version == "v1" and getattr(self, field):
                raise FieldError("needs apiVersion: v2", field)
        if self.formula and not self.queries:
            raise FieldError("needs queries, whose names it uses", "formula")
        if len(self.queries) > 1 and not self.formula:
            raise FieldError("is required, to make one number of several queries", "formula")
        if self.secret_ref.namespaced and not self.secret_ref.name:
            raise FieldError("is required with namespaced", "secretRef", "name")
        self.refuse_with_address("secretRef", self.secret_ref.name)
        return self


class DatadogProvider(MetricProvider[Datadog]):
    name = "datadog"
    options = Datadog

    def needs_cluster(self, written: Manifest) -> bool:
        is_named = dig(written, "secretRef", "name")
        return not written.get("address") and bool(is_named or not all(_from_environment()))

    async def measure(self, options: Datadog, context: MeasurementContext) -> float | None:
        address, keys = await _account(options, context)
        end = int(clock.now())
        start = end - max(1, int(parse_duration(options.interval)))
        build, read = (_v1, _newest_point) if options.api_version == "v1" else (_v2, _scalar)
        async with log_in(
            options, address, parse_duration(options.request_timeout), keys
        ) as client:
            reply = await client.query(build(options, address, start, end))

        answer, who = reply.json(), f"Datadog at {server_of(address)}"
        # A query that failed, wholly or in part, may still be answered with 200.
        errors = dig(answer, "errors") or dig(answer, "error") or dig(answer, "data", "errors")
        if errors or not reply.ok or dig(answer, "status") == "error":
            raise client.refusal(who, reply, errors)
        with expecting(who):
            return read(answer)


def _from_environment() -> list[str]:
    return [os.environ.get(name, "").strip() for name in _VARIABLES]


async def _account(options: Datadog, context: MeasurementContext) -> tuple[URL, dict[str, str]]:
    """The address and the keys always come from one place."""
    if options.address:
        return parse_url(options.address, "address"), {}
    (address, api_key, app_key), ref, place = _from_environment(), options.secret_ref, "DD_ADDRESS"
    if ref.name or not (address and api_key and app_key):
        profile = await read_profile(ref.name or "datadog", context, is_namespaced=ref.namespaced)
        address, place = profile.optional("address") or _ADDRESS, profile.place("address")
        api_key, app_key = profile.required("api-key"), profile.required("app-key")
    return parse_url(address, place), {"Dd-Api-Key": api_key, "Dd-Application-Key": app_key}


def _v1(options: Datadog, address: URL, start: int, end: int) -> Request:
    query = {"query": options.query, "from": str(start), "to": str(end)}
    return Request("GET", below(address, "api/v1/query").update_query(query))


def _v2(options: Datadog, address: URL, start: int, end: int) -> Request:
    alike = {"data_source": "metrics", "aggregator": options.aggregator or "last"}
    queries = options.queries or {"query": options.query}
    attributes = {
        "from": start * 1000,
        "to": end * 1000,
        "queries": [alike | {"name": name, "query": text} for name, text in queries.items()],
        "formulas": [{"formula": options.formula}] if options.formula else [],
    }
    body = {"data": {"type": "scalar_request", "attributes": attributes}}
    return post_json(below(address, "api/v2/query/scalar"), body)


def _newest_point(answer: Any) -> float | None:
    series = answer["series"] if answer.get("status") != "ok" else answer.get("series")
    values = only_series([value for _, value in each["pointlist"]] for each in series or [])
    return values[-1] if values else None


def _scalar(answer: Any) -> float | None:
    columns = answer["data"]["attributes"].get("columns") or []
    numbers = [each for each in columns if each.get("type") != "group"]
    values = only_series([value] for each in numbers for value in each["values"] or [])
    return values[0] if values else None
