"""Reads a pod's metrics page as counts of requests: in flight, finished and failed."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample


class _Server(NamedTuple):
    in_flight: tuple[str, ...]  # summed: the running requests, and then the queued ones
    finished: str = ""  # its own counter of requests, if it has one
    is_http: bool = False  # a middleware, which counts HTTP requests of every kind


_SERVERS = (
    _Server(
        ("vllm:num_requests_running", "vllm:num_requests_waiting"), "vllm:request_success_total"
    ),
    _Server(("sglang:num_running_reqs", "sglang:num_queue_reqs"), "sglang:num_requests_total"),
    _Server(("tgi_batch_current_size", "tgi_queue_size"), "tgi_request_success"),
    _Server(("nv_inference_pending_request_count",), "nv_inference_request_success"),
    _Server(("llamacpp:requests_processing", "llamacpp:requests_deferred")),
    _Server(("http_server_active_requests",), is_http=True),
    _Server(("http_requests_in_flight",), is_http=True),
)
_HTTP_COUNTERS = (
    "http_requests_total",
    "http_server_request_duration_seconds_count",
    "http_server_duration_milliseconds_count",
    "http_server_requests_seconds_count",
    "http_request_duration_seconds_count",
)
_PATH_LABELS = ("handler", "path", "route", "uri", "endpoint", "http_route", "http_target")
_STATUS_LABELS = ("code", "status", "status_code", "http_response_status_code", "http_status_code")


@dataclass(frozen=True)
class RequestCounts:
    metric: str = ""  # empty if the page has no count of requests in flight
    in_flight: int = 0
    finished: int | None = None
    is_http: bool = False  # so these two may include probes and scrapes
    answered: int = 0
    failed: int = 0  # of those answered, with a 5xx status
    own: int = 0  # finished probes and scrapes, where only the counter tells them by their path


def read_page(page: str, own_paths: Collection[str], metric: str | None = None) -> RequestCounts:
    """Leaves out the series of `own_paths`: the probes' and our own. Raises ValueError."""

    def of_users(found: list[Sample] | None) -> list[Sample] | None:
        return found and [x for x in found if _label(x, _PATH_LABELS) not in own_paths]

    def series(name: str) -> list[Sample] | None:
        return of_users(_series(page, name))

    def own(gauge: str) -> int:
        """Only a middleware's gauge sees all that its counter does."""
        is_blind = not any(_label(x, _PATH_LABELS) for x in _series(page, gauge) or ())
        return _sum(counted or ()) - answered if is_blind and "http" in gauge else 0

    counted = next((x for name in _HTTP_COUNTERS if (x := _series(page, name)) is not None), None)
    http = of_users(counted)
    answered = _sum(http or ())
    failed = _sum(each for each in http or () if _label(each, _STATUS_LABELS).startswith("5"))
    for server in [_Server((metric,), is_http=True)] if metric else _SERVERS:
        gauges = [found for name in server.in_flight if (found := series(name)) is not None]
        if gauges:
            counter = series(server.finished) if server.finished else http
            return RequestCounts(
                server.in_flight[0],
                in_flight=sum(map(_sum, gauges)),
                finished=None if counter is None else _sum(counter),
                is_http=server.is_http,
                answered=answered,
                failed=failed,
                own=own(server.in_flight[0]),
            )
    return RequestCounts(answered=answered, failed=failed)


def _series(page: str, name: str) -> list[Sample] | None:
    """None if there is no such metric. Parsing the whole page would take far longer."""
    lines = re.findall(rf"^[ \t]*({re.escape(name)}[{{ \t].*)", page, re.MULTILINE)
    if not (lines or f"# TYPE {name} " in page):
        return None
    families = text_string_to_metric_families("\n".join(map(str.rstrip, lines)))
    return [sample for family in families for sample in family.samples]


def _label(sample: Sample, spellings: Iterable[str]) -> str:
    return next((sample.labels[name] for name in spellings if name in sample.labels), "")


def _sum(samples: Iterable[Sample]) -> int:
    total = sum(max(sample.value, 0) for sample in samples)
    if not math.isfinite(total):
        raise ValueError("a count of requests is infinite or NaN")
    return math.ceil(total)
