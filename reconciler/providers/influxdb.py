"""The `_value` of each record of a Flux query, through InfluxDB's API v2."""

import asyncio
import csv
import io
from collections.abc import Callable, Iterator
from typing import Any, Self

from pydantic import model_validator
from yarl import URL

from reconciler.core.objects import Manifest, dig
from reconciler.net.client import below, parse_url, post_json, server_of
from reconciler.providers.base import MeasurementContext, MetricProvider, ProviderError
from reconciler.providers.common.login import log_in
from reconciler.providers.common.profiles import read_profile
from reconciler.providers.common.replies import expecting
from reconciler.spec.providers import Filled, OwnServer, Seconds, SecretName
from reconciler.spec.schema import FieldError

_DEFAULT_SECONDS = 30
_DIALECT = {"header": True, "annotations": ["datatype", "default"]}
_READERS: dict[str, Callable[[str], Any]] = {
    "double": float,
    "long": float,
    "unsignedLong": float,
    "boolean": {"true": True, "false": False}.__getitem__,
}

Record = dict[str, tuple[str, str]]  # each column's type and text


class Influxdb(OwnServer):
    query: Filled
    profile: SecretName = ""
    org: str = ""
    timeout: Seconds = 0

    @model_validator(mode="after")
    def _has_one_account(self) -> Self:
        self.refuse_with_address("profile", self.profile)
        if self.org and not self.address:
            raise FieldError("needs address; a profile has an org of its own", "org")
        return self


class InfluxdbProvider(MetricProvider[Influxdb]):
    name = "influxdb"
    options = Influxdb

    def needs_cluster(self, written: Manifest) -> bool:
        return not written.get("address")

    async def measure(self, options: Influxdb, context: MeasurementContext) -> list[Any]:
        address, org, keys = await _account(options, context)
        url = below(address, "api/v2/query").update_query({"org": org} if org else {})
        request = post_json(url, {"type": "flux", "query": options.query, "dialect": _DIALECT})
        seconds = int(options.timeout) or _DEFAULT_SECONDS
        async with log_in(options, address, seconds, keys) as client:
            reply = await client.query(request)

        who = f"InfluxDB at {server_of(url)}"
        if not reply.ok:
            answer = reply.json()
            raise client.refusal(who, reply, dig(answer, "message") or dig(answer, "error"))
        with expecting(who):
            # Reading a large reply takes a second.
            values, error = await asyncio.to_thread(_values, reply.text)
        if error:
            raise client.refusal(who, reply, error)
        if not values:
            raise ProviderError(f"no data: {who} found no records for the query")
        return values


async def _account(
    options: Influxdb, context: MeasurementContext
) -> tuple[URL, str, dict[str, str]]:
    if options.address:
        return parse_url(options.address, "address"), options.org.strip(), {}
    profile = await read_profile(options.profile or "influxdb", context)
    address = parse_url(profile.required("address"), profile.place("address"))
    token = profile.required("authToken")
    return address, profile.required("org"), {"Authorization": f"Token {token}"}


def _values(text: str) -> tuple[list[Any], str]:
    """Also the error of a query that failed midway, which comes as a last table."""
    values = []
    for record in _records(text):
        if record.keys() == {"error", "reference"}:
            return [], record["error"][1] or "the query failed"
        if "_value" not in record:
            raise ProviderError("the query gives a table with no column `_value`")
        kind, cell = record["_value"]
        values.append(_READERS.get(kind, str)(cell) if cell or kind == "string" else None)
    return values, ""


def _records(text: str) -> Iterator[Record]:
    """Of annotated CSV, in which each table has its annotations, a header, and its rows."""
    if text and not text.endswith("\n"):
        raise ValueError  # it was cut off, perhaps within a number
    annotations: dict[str, list[str]] = {}
    header: list[str] = []
    try:
        for mark, *cells in filter(None, csv.reader(io.StringIO(text, newline=""), strict=True)):
            if mark == "#datatype":
                annotations, header = {mark: cells}, []
            elif mark.startswith("#"):
                annotations[mark] = cells
            elif mark or "#datatype" not in annotations:
                raise ValueError
            elif not header:
                header = cells
            else:
                defaults = annotations.get("#default", [""] * len(cells))
                columns = zip(header, annotations["#datatype"], cells, defaults, strict=True)
                yield {name: (kind, cell or default) for name, kind, cell, default in columns}
    except csv.Error:
        raise ValueError from None
