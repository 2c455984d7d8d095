"""Reads a service's load, from its pods' own metrics or from Prometheus. No reading raises."""

import asyncio
import math
import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import aiohttp
from pydantic import ValidationError
from yarl import URL

from reconciler.analysis.masking import masked
from reconciler.autoscale.scaler import LARGEST_LOAD
from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import ServiceKey
from reconciler.kube.errors import Refused
from reconciler.measurement.measure import read_secret
from reconciler.net.client import HttpError, Request, parse_url, send
from reconciler.providers.base import MeasurementContext, ProviderError
from reconciler.providers.common.login import LoggedInClient
from reconciler.providers.common.prometheus_api import ask_with, connect, endpoint_url, result_of
from reconciler.providers.prometheus import Prometheus
from reconciler.spec.load_source import USUAL_METRICS, LoadQuery, PodMetrics
from reconciler.spec.tags import fill

if TYPE_CHECKING:
    from reconciler.kube.client import Api

MOST_SAMPLED = 16
_KEPT_SAMPLED = 14  # a counter tells nothing until its second reading, so a sample turns slowly
_POD_SECONDS = 1.0
_QUERY_SECONDS = 3
_LOGIN_SECONDS = 60.0  # for which Secrets, a token and a connection are kept
_RETRY_SECONDS = 10.0  # the same, once something has failed
_LABELS = r"""[ \t]*\{(?:[^"}\n]++|"(?:[^"\\\n]++|\\.)*+")*+\}"""
_HEADERS = {"Accept": "text/plain;version=0.0.4", "Accept-Encoding": "identity"}

Clock = Callable[[], float]


@dataclass(frozen=True)
class LoadReading:
    load: float | None  # None is no data
    problem: str = ""

    @property
    def partial(self) -> bool:
        return bool(self.problem)


def pod_session() -> aiohttp.ClientSession:
    """One serves all services. It has no limit, or pods that hang would starve the others."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
    )


class PodReader:
    """For one service and one set of its settings. Readings must not overlap."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        source: PodMetrics,
        metric: str,
        *,
        seconds: float = _POD_SECONDS,
        clock: Clock = time.monotonic,
    ) -> None:
        self._session, self._seconds, self._clock = session, seconds, clock
        self._path, self._name = source.path, source.metric or USUAL_METRICS[metric]
        self._is_counter = metric == "rps"
        self._counts: dict[str, tuple[float, float]] = {}  # (when, count) of each sampled pod

    async def read(self, pods: Mapping[str, str]) -> LoadReading:
        """`pods` has the base URL of each ready pod, by its name."""
        sample = self._sample(pods)
        self._counts = {name: self._counts[name] for name in sample if name in self._counts}
        readings = await asyncio.gather(*(self._read_pod(name, pods[name]) for name in sample))
        loads = [each.load for each in readings if each.load is not None]
        load = sum(loads) * len(pods) / len(loads) if loads else None
        if problems := sorted(each.problem for each in readings if each.problem):
            return LoadReading(load, f"{len(problems)} of {len(sample)} pods unread: {problems[0]}")
        return LoadReading(load)

    def _sample(self, pods: Mapping[str, str]) -> list[str]:
        if len(pods) <= MOST_SAMPLED:
            return list(pods)
        known = [name for name in self._counts if name in pods]
        kept = random.sample(known, min(len(known), _KEPT_SAMPLED))
        return kept + random.sample(list(pods.keys() - kept), MOST_SAMPLED - len(kept))

    async def _read_pod(self, name: str, base: str) -> LoadReading:
        try:
            url = parse_url(base.rstrip("/") + self._path, "its address")
            request = Request("GET", url, _HEADERS, follows_redirects=False)
            deadline = asyncio.get_running_loop().time() + self._seconds
            reply = await send(self._session, request, deadline)
            if not reply.ok:
                raise ProviderError(f"{self._path} answered HTTP {reply.status}")
            value = total_in(reply.text, self._name)
            load = self._rate(name, value) if self._is_counter else value
            return LoadReading(None if load is None else _as_load(load, self._name))
        except (ProviderError, HttpError) as error:
            return LoadReading(None, f"{name}: {error}")

    def _rate(self, pod: str, count: float) -> float | None:
        now = self._clock()
        then, before = self._counts.get(pod, (now, count))
        self._counts[pod] = now, count
        gained = count - before if count >= before else count  # its process has restarted
        return gained / (now - then) if now > then else None


def total_in(page: str, name: str) -> float:
    """The sum of a metric's series, in Prometheus's text format or OpenMetrics.

    prometheus-client's parser needs 50 ms for 1,000 series, and a service has 16 pages a second.
    """
    page = f"\n{page}"
    sample = rf"\n[ \t]*{re.escape(name)}(?=[{{ \t])(?:{_LABELS})?+[ \t]*(\S*)"
    family = re.escape(name.removesuffix("_total"))
    texts = re.findall(sample, page)
    if not (texts or re.search(rf"\n# TYPE (?:{re.escape(name)}|{family}) ", page)):
        raise ProviderError(f"its page has no metric {name}")
    try:
        values = list(map(float, texts))
    except ValueError:
        raise ProviderError(f"a line of {name} is malformed") from None
    if not all(0 <= value < math.inf for value in values):
        raise ProviderError(f"{name} is negative, infinite or NaN")
    return sum(values)


def _as_load(value: float, origin: str) -> float:
    if not 0 <= value <= LARGEST_LOAD:
        raise ProviderError(f"{origin} gives {value:g}, which cannot be a load")
    return value


class QueryReader:
    """For one service and one set of its settings. Readings must not overlap; close it after."""

    def __init__(
        self,
        source: LoadQuery,
        key: ServiceKey,
        api: "Api | None",
        *,
        clock: Clock = time.monotonic,
    ) -> None:
        self._source, self._key, self._api, self._clock = source, key, api, clock
        self._stack = AsyncExitStack()
        self._login: tuple[Prometheus, URL, LoggedInClient] | None = None
        self._secrets: list[str] = []
        self._since = -math.inf  # the last try to log in
        self._problem = ""

    async def read(self) -> LoadReading:
        try:
            lifetime = _RETRY_SECONDS if self._problem or not self._login else _LOGIN_SECONDS
            if self._clock() - self._since >= lifetime:
                await self.close()
                self._since = self._clock()
                self._login = await self._log_in()
            if not self._login:
                return LoadReading(None, self._problem)
            values = await self._ask(*self._login)
            self._problem = ""
            return _summed(values)
        except (ProviderError, HttpError, Refused, Unreachable, BadInput) as error:
            problem = str(error)
        except Exception as error:  # a traceback could show a Secret
            problem = f"{type(error).__name__}: {error}"
        self._problem = masked(problem, self._secrets)
        return LoadReading(None, self._problem)

    async def close(self) -> None:
        self._login = None
        await self._stack.aclose()

    async def _log_in(self) -> tuple[Prometheus, URL, LoggedInClient]:
        built_ins = {"service": self._key.name, "namespace": self._key.namespace}
        arguments, context = dict(built_ins), MeasurementContext(self._key.namespace, "", self._api)
        self._secrets = []
        for each in self._source.args:
            if each.secret:
                self._secrets.append(await read_secret(each.secret, context))
            arguments[each.name] = self._secrets[-1] if each.secret else fill(each.text, built_ins)
        written = self._source.model_dump(mode="json", exclude={"args"})
        try:
            provider = Prometheus.model_validate(fill(written, arguments))
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            raise ProviderError(f"{'.'.join(map(str, first['loc']))}: {cause}") from None
        url = endpoint_url(provider, "query")
        login = connect(provider, url, _seconds(provider))
        return provider, url, await self._stack.enter_async_context(login)

    async def _ask(self, provider: Prometheus, url: URL, client: LoggedInClient) -> list[float]:
        seconds = _seconds(provider)
        client = replace(client, deadline=asyncio.get_running_loop().time() + seconds)
        form = {"query": provider.query, "timeout": str(seconds)}
        result = result_of(await ask_with(client, url, form))
        return result if isinstance(result, list) else [result]


def _seconds(provider: Prometheus) -> int:
    return int(provider.timeout) or _QUERY_SECONDS


def _summed(values: list[float]) -> LoadReading:
    if not values:
        return LoadReading(
            None, "the query gives no series; if that means idle, add `or vector(0)`"
        )
    try:
        return LoadReading(
            _as_load(sum(_as_load(each, "the query") for each in values), "the query")
        )
    except ProviderError as error:
        return LoadReading(None, str(error))
