"""Against Debian's Prometheus, since conda-forge's is too old to have them."""

import asyncio
import itertools
import json
import socket
import struct
import subprocess
import time
from http.server import BaseHTTPRequestHandler

import pytest

from reconciler.analysis import run as runs
from reconciler.analysis.judge.compile import analysis_of
from reconciler.measurement.measure import measure
from reconciler.providers.base import MeasurementContext
from reconciler.providers.judge_counters import case_in
from reconciler.spec.judge import Judge
from tests.providers.reading import verdict
from tests.support.programs import debian_packages
from tests.support.servers import on_loopback
from tests.support.waiting import eventually

pytestmark = [pytest.mark.program, pytest.mark.slow]

PROTOBUF = (
    "application/vnd.google.protobuf; proto=io.prometheus.client.MetricFamily; encoding=delimited"
)


def varint(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def signed(n):
    return 2 * n if n >= 0 else -2 * n - 1


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def pod(side, name, requests, schema=3):
    """`requests` has how many took 2**n seconds, by n. Only protobuf can carry this."""
    by_index = {n * 2**schema: count for n, count in requests.items()}
    first = min(by_index)
    counts = [by_index.get(index, 0) for index in range(first, max(by_index) + 1)]
    histogram = [
        field(1, sum(counts)),
        field(2, sum(2.0**n * count for n, count in requests.items())),
        field(5, signed(schema)),
        field(6, 1e-30),
        field(12, field(1, signed(first)) + field(2, len(counts))),
        *(field(13, signed(b - a)) for a, b in itertools.pairwise([0, *counts])),
    ]
    labels = {b"side": side.encode(), b"pod": name.encode()}
    pairs = b"".join(field(1, field(1, key) + field(2, text)) for key, text in labels.items())
    return field(4, pairs + field(7, b"".join(histogram)))


class Target(BaseHTTPRequestHandler):
    page = b""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", PROTOBUF)
        self.end_headers()
        self.wfile.write(Target.page)

    def log_message(self, *_):
        pass


class Server:
    def __init__(self, address):
        self.address = address

    def query(self, query, condition="true", **more):
        provider = {"prometheus": {"address": self.address, "query": query} | more}
        return asyncio.run(verdict(provider, condition))

    def show(self, metric, *pods):
        """Waits until Prometheus has them."""
        version = float(time.monotonic_ns() // 1000)
        families = [
            field(1, metric.encode()) + field(3, 4) + b"".join(pods),
            field(1, b"page_version") + field(3, 1) + field(4, field(2, field(1, version))),
        ]
        Target.page = b"".join(varint(len(each)) + each for each in families)
        is_there = f"result == [{version}]"
        eventually(lambda: self.query("page_version", is_there).result == "Successful")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program = debian_packages("prometheus") / "usr/bin/prometheus"
    folder = tmp_path_factory.mktemp("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with on_loopback(Target) as target:
        targets = [{"targets": [f"127.0.0.1:{target.server_port}"]}]
        job = {"job_name": "page", "scrape_interval": "200ms", "static_configs": targets}
        (folder / "config").write_text(json.dumps({"scrape_configs": [job]}))
        flags = ["--config.file=config", "--storage.tsdb.path=data", "--log.level=error"]
        flags += [f"--web.listen-address={address}", "--enable-feature=native-histograms"]
        with subprocess.Popen([program, *flags], cwd=folder) as process:
            try:
                yield Server(f"http://{address}")
            finally:
                process.kill()


def test_a_query_may_give_a_histogram_or_a_number_from_it(server):
    server.show("a_seconds", pod("new", "a", {-1: 6, 1: 2}, schema=0))
    assert json.loads(server.query("a_seconds").value) == [
        {
            "count": 8,
            "sum": 7,
            "buckets": [
                {"lower": 0.25, "upper": 0.5, "count": 6},
                {"lower": 1, "upper": 2, "count": 2},
            ],
        }
    ]
    assert server.query("a_seconds[1m]", "all(result, #.sum / #.count < 1)").result == "Successful"
    assert server.query("a_seconds", "result[0] < 1").result == "Error"
    assert server.query("histogram_quantile(0.75, a_seconds)").value == "[0.5]"


def test_the_judge_counts_each_request_once_and_fails_a_slower_canary(server):
    judge = Judge(
        prometheus={"address": server.address}, latency='b_seconds{side="{{side.revision}}"}'
    )
    run = runs.start(time.time())

    def look(*pods):
        nonlocal run
        server.show("b_seconds", *pods)
        context = MeasurementContext("shop", "", None, run.started, run.tally("requests").memory)
        sides = {"revision": "new", "baseline-revision": "old"}
        found = asyncio.run(measure(analysis_of(judge), "requests", sides, context))
        run = runs.record(run, "requests", found)
        return found

    def over(seconds):
        return tuple(case_in(run.tally("requests").memory).total(repr(seconds)))

    look(pod("old", "a", {-4: 1000}), pod("new", "b", {-4: 500, 0: 500}))
    look(pod("old", "a", {-4: 1010}), pod("new", "b", {-4: 507, 0: 503}))
    assert (over(0.0625), over(0.5), over(1.0)) == ((10, 3, 10, 0), (10, 3, 10, 0), (10, 0, 10, 0))
    # b has restarted. c has a coarser resolution, and counts from its first reading.
    look(pod("old", "a", {-4: 1020}), pod("new", "b", {-4: 4}), pod("new", "c", {0: 6}, schema=1))
    assert over(0.5) == (14, 3, 20, 0)
    look(pod("old", "a", {-4: 1020}), pod("new", "b", {-4: 4}), pod("new", "c", {0: 12}, schema=1))
    assert over(0.5) == (20, 9, 20, 0)
    for n in range(1, 12):
        found = look(pod("old", "a", {-4: 1020 + 500 * n}), pod("new", "b", {-4: 4, -2: 500 * n}))
        if found.result != "Running":
            break
    assert found.result == "Failed"
    assert found.message.startswith("slower than the baseline: over 0.0625s")
