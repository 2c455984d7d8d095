"""The results of Amazon CloudWatch's GetMetricData, asked as the controller's own AWS identity."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from reconciler.core.objects import Manifest, dig
from reconciler.kube import clock
from reconciler.net.client import Reply, post_json, server_of
from reconciler.providers.base import MeasurementContext, MetricProvider, ProviderError
from reconciler.providers.common.aws import endpoint_of, signer_for
from reconciler.providers.common.login import log_in
from reconciler.providers.common.replies import expecting, number
from reconciler.spec.analysis import Text
from reconciler.spec.providers import (
    AwsRegion,
    Filled,
    HttpOptions,
    Period,
    SigV4,
    once_filled,
)
from reconciler.spec.scalars import parse_duration
from reconciler.spec.schema import FieldError, Model

_SECONDS = 30
_MOST_PAGES = 5
_HEADERS = {
    "Content-Type": "application/x-amz-json-1.0",
    "X-Amz-Target": "GraniteServiceVersion20100801.GetMetricData",
}


def _whole_seconds(text: str) -> str:
    if not (text.strip().isdecimal() and int(text) > 0):
        raise ValueError("must be a whole number of seconds, such as 60")
    return text


WholeSeconds = Annotated[Text, once_filled(_whole_seconds)]


class Dimension(Model):
    name: Filled
    value: Text


class CloudWatchMetric(Model):
    namespace: str = ""
    metric_name: Filled
    dimensions: tuple[Dimension, ...] = ()


class MetricStat(Model):
    metric: CloudWatchMetric
    period: WholeSeconds
    stat: Filled
    unit: str = ""


class MetricDataQuery(Model):
    id: Filled
    expression: str = ""
    metric_stat: MetricStat | None = None
    label: str = ""
    period: WholeSeconds | None = None
    return_data: bool = True

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.expression) == bool(self.metric_stat):
            raise ValueError("needs exactly one of expression and metricStat")
        return self


class CloudWatch(Model):
    metric_data_queries: Annotated[tuple[MetricDataQuery, ...], Field(max_length=500)]
    interval: Period = "5m"
    region: AwsRegion = ""

    @model_validator(mode="after")
    def _returns_something(self) -> Self:
        if not any(each.return_data for each in self.metric_data_queries):
            raise FieldError("needs a query whose returnData is not false", "metricDataQueries")
        return self


class CloudWatchProvider(MetricProvider[CloudWatch]):
    name = "cloudWatch"
    options = CloudWatch

    async def measure(self, options: CloudWatch, context: MeasurementContext) -> list[Manifest]:
        login, deadline = SigV4(region=options.region), asyncio.get_running_loop().time() + _SECONDS
        signer = await signer_for("monitoring", login, deadline)
        url = await endpoint_of("cloudwatch", login, deadline)
        end, who = int(clock.now()), f"CloudWatch at {server_of(url)}"
        body = {
            "StartTime": end - max(1, int(parse_duration(options.interval))),
            "EndTime": end,
            "MetricDataQueries": _as_aws_spells(options.model_dump()["metricDataQueries"]),
        }
        results: dict[tuple[str, str], Manifest] = {}
        async with log_in(HttpOptions(), url, _SECONDS) as client:
            client = replace(client.signing(signer), deadline=deadline)
            for _ in range(_MOST_PAGES):
                request = post_json(url, body).with_headers(_HEADERS)
                reply = await client.query(request, _is_throttled)
                answer = reply.json()
                if not reply.ok:
                    words = dig(answer, "message") or dig(answer, "Message")
                    raise client.refusal(who, reply, [_error_code(reply), words])
                with expecting(who):
                    _add_page(results, answer)
                    gaps = _gaps(results, answer)
                if gaps:
                    raise ProviderError(f"{who} may have left data out: {client.quote(gaps)}")
                if not (token := answer.get("NextToken")):
                    return list(results.values())
                body["NextToken"] = token
        raise ProviderError(f"{who} has over {_MOST_PAGES} pages of results: ask for fewer points")


def _as_aws_spells(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_as_aws_spells, value))
    if not isinstance(value, dict):
        return value
    return {
        key[0].upper() + key[1:]: int(item) if key == "period" else _as_aws_spells(item)
        for key, item in value.items()
        if item not in (None, "", ())
    }


def _add_page(results: dict[tuple[str, str], Manifest], answer: Any) -> None:
    """A series may go on in the next page. One expression may give several, which labels tell."""
    seen = set()
    for each in answer["MetricDataResults"]:
        name = (each["Id"], each.get("Label", ""))
        key = (name[0], f"{name[1]}/{len(results)}") if name in seen else name
        seen.add(name)
        before = results.get(key, {"Timestamps": [], "Values": []})
        times = (datetime.fromtimestamp(at, UTC) for at in each.get("Timestamps", []))
        results[key] = {
            "Id": name[0],
            "Label": name[1],
            "Values": [*before["Values"], *map(number, each.get("Values", []))],
            "Timestamps": [*before["Timestamps"], *(f"{at:%Y-%m-%dT%H:%M:%SZ}" for at in times)],
            "StatusCode": each["StatusCode"],
            "Messages": each.get("Messages", []),
        }


def _gaps(results: dict[tuple[str, str], Manifest], answer: Any) -> str:
    """Says so if a limit was hit, a division failed, or a result is not whole."""
    fine = ("Complete", "PartialData") if answer.get("NextToken") else ("Complete",)
    found = results.values()
    messages = [*answer.get("Messages", []), *(x for each in found for x in each["Messages"])]
    gaps = [f"{each.get('Code')}: {each.get('Value')}" for each in messages]
    gaps += (f"{x['Id']} is {x['StatusCode']}" for x in found if x["StatusCode"] not in fine)
    return "; ".join(gaps)


def _error_code(reply: Reply) -> str:
    return str(dig(reply.json(), "__type", default="")).rpartition("#")[2]


def _is_throttled(reply: Reply) -> bool:
    return not reply.ok and _error_code(reply).startswith("Throttling")
