"""A client of Prometheus's HTTP API."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from yarl import URL

from reconciler.core.objects import dig
from reconciler.net.client import Request, below, parse_url, post_form, server_of
from reconciler.providers.base import ProviderError
from reconciler.providers.common.aws import managed_prometheus_region, signer_for
from reconciler.providers.common.login import LoggedInClient, log_in
from reconciler.spec.providers import Authentication, PrometheusServer, SigV4

ADDRESS_VARIABLE = "ARGO_ROLLOUTS_PROMETHEUS_ADDRESS"
_DEFAULT_SECONDS = 30
_POST_REFUSED = (403, 405, 501)  # by a proxy that only lets reads through
_MERE_ADVICE = "PromQL info:"


async def ask(server: PrometheusServer, endpoint: str, form: dict[str, str]) -> Any:
    """The `data` of a complete answer, labels and all."""
    url, seconds = endpoint_url(server, endpoint), int(server.timeout) or _DEFAULT_SECONDS
    async with connect(server, url, seconds) as client:
        return await ask_with(client, url, form | {"timeout": str(seconds)})


@asynccontextmanager
async def connect(
    server: PrometheusServer, url: URL, seconds: float
) -> AsyncIterator[LoggedInClient]:
    login = aws_login(server, url)
    async with log_in(server, url, seconds) as client:
        yield client.signing(await signer_for("aps", login, client.deadline)) if login else client


def aws_login(server: PrometheusServer, url: URL) -> SigV4 | None:
    """A signed request holds the controller's session token, so a template cannot aim one."""
    login, region = server.authentication.sigv4, managed_prometheus_region(url)
    if not login:  # Argo Rollouts signs for Amazon's address without being asked
        is_plain = server.authentication == Authentication() and not server.insecure
        has_token = any(each.key.lower() == "authorization" for each in server.headers)
        return SigV4(region=region) if region and is_plain and not has_token else None
    own = os.environ.get(ADDRESS_VARIABLE, "").strip()
    if not (region or (own and server_of(parse_url(own, ADDRESS_VARIABLE)) == server_of(url))):
        raise ProviderError(
            f"sigv4 signs only for Amazon's https://aps-workspaces hosts and for the server in "
            f"{ADDRESS_VARIABLE}, and {server_of(url)} is neither"
        )
    return login.model_copy(update={"region": login.region or region})


def endpoint_url(server: PrometheusServer, endpoint: str) -> URL:
    address = server.address or os.environ.get(ADDRESS_VARIABLE, "").strip()
    if not address:
        raise ProviderError(f"Prometheus has no address: give `address`, or set {ADDRESS_VARIABLE}")
    base = parse_url(address, "address" if server.address else ADDRESS_VARIABLE)
    return below(base, f"api/v1/{endpoint}")


async def ask_with(client: LoggedInClient, url: URL, form: dict[str, str]) -> Any:
    reply = await client.query(post_form(url, form))
    if reply.status in _POST_REFUSED:
        reply = await client.query(Request("GET", url.update_query(form)))

    answer, who = reply.json(), f"Prometheus at {server_of(url)}"
    if (error := dig(answer, "error")) or not reply.ok:
        raise client.refusal(who, reply, error or dig(answer, "message"))  # the second is Amazon's
    warnings = dig(answer, "warnings", default=[])
    if dig(answer, "status") != "success" or not isinstance(warnings, list):
        raise ProviderError(f"{who} sent something other than a query's answer: check the address")
    if gaps := [text for text in map(str, warnings) if not text.startswith(_MERE_ADVICE)]:
        raise ProviderError(f"{who} may have left data out: {client.quote('; '.join(gaps))}")
    if answer.get("isPartial"):  # VictoriaMetrics, while a storage node is away
        raise ProviderError(f"{who} may have left data out: its answer is marked as partial")
    return answer.get("data")


def result_of(data: Any) -> float | list[float]:
    """For those who need numbers."""
    result = samples_of(data)
    if isinstance(result, list) and any(isinstance(each, dict) for each in result):
        raise ProviderError("the query gives a native histogram: use histogram_quantile()")
    return result


def samples_of(data: Any) -> float | list[Any]:
    """Each is a number, or a native histogram as its `count`, `sum` and `buckets`."""
    try:
        kind, result = data["resultType"], data["result"]
        if kind == "scalar":
            return _value(result)
        if kind not in ("vector", "matrix"):
            raise ProviderError("the query must give a scalar, a vector or a matrix")
        series = result or []
        if kind == "vector":
            return [_sample(one.get("histogram") or one["value"]) for one in series]
        return [_sample(point) for one in series for point in _points(one)]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ProviderError("Prometheus's answer holds malformed samples") from None


def _points(series: Any) -> list[Any]:
    if "histograms" not in series:
        return list(series["values"])
    return sorted([*series.get("values", []), *series["histograms"]], key=lambda point: point[0])


def _sample(point: Any) -> Any:
    match point:
        case [_, {"count": count, "sum": total} as histogram]:
            buckets = [
                {"lower": float(lower), "upper": float(upper), "count": float(inside)}
                for _, lower, upper, inside in histogram.get("buckets", [])
            ]
            return {"count": float(count), "sum": float(total), "buckets": buckets}
    return _value(point)


def _value(point: Any) -> float:
    match point:
        case [_, str() | float() as value]:
            return float(value)
    raise ValueError
