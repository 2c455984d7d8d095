"""The points of one series, from Graphite's render API."""

from typing import Annotated, Any
from urllib.parse import unquote_plus

from pydantic import BeforeValidator

from reconciler.core.objects import Manifest
from reconciler.net.client import Request, below, parse_url, server_of
from reconciler.providers.base import MeasurementContext, MetricProvider
from reconciler.providers.common.login import log_in
from reconciler.providers.common.replies import expecting, only_series
from reconciler.spec.providers import HttpOptions, Seconds, Url
from reconciler.spec.tags import arguments_in

_DEFAULT_SECONDS = 10


def _split(query: str) -> list[str]:
    """The decoded `name=value` parts of a URL's query, which may be spread over lines."""
    parts = " ".join(query.split()).split("&")
    return [unquote_plus(part.strip()) for part in parts if part.strip()]


def _parameters(query: Any) -> Any:
    if not isinstance(query, str):
        return query
    parts = _split(query)
    if not any(part.startswith("target=") or arguments_in(part.split("=")[0]) for part in parts):
        raise ValueError("needs a target, as in target=shop.errors&from=-5min")
    return parts


class Graphite(HttpOptions):
    address: Url
    query: Annotated[tuple[str, ...], BeforeValidator(_parameters)]
    timeout: Seconds = 0


class GraphiteProvider(MetricProvider[Graphite]):
    name = "graphite"
    options = Graphite

    def before_filling(self, written: Manifest) -> Manifest:
        """Splits the query first, so that an `&`, `+` or `%` in an argument stays text."""
        query = written["query"]
        is_written_out = isinstance(query, str) and "=" in query  # else all of it is an argument
        return written | {"query": _split(query)} if is_written_out else written

    async def measure(self, options: Graphite, context: MeasurementContext) -> list[float]:
        address = parse_url(options.address, "address")
        pairs = [part.partition("=")[::2] for part in options.query]
        url = below(address, "render").extend_query(pairs).update_query(format="json")
        async with log_in(options, address, int(options.timeout) or _DEFAULT_SECONDS) as client:
            reply = await client.query(Request("GET", url))

        who = f"Graphite at {server_of(url)}"
        if not reply.ok:  # any other page than that of a bad query is a traceback
            raise client.refusal(who, reply, reply.text if reply.status == 400 else "")
        with expecting(who):
            if not isinstance(answer := reply.json(), list):
                raise TypeError
            return only_series([value for value, _ in each["datapoints"]] for each in answer)
