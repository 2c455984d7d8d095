"""Against a mock of Datadog's query APIs. Every profile names the mock's address."""

import json
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from reconciler.net.client import Reply
from reconciler.providers.common.rate_limits import pause_after
from tests.providers.reading import URL, answering, in_turn, judged
from tests.support.analyses import serving, template
from tests.support.commands import reconciler

KEYS = {"address": URL, "api-key": "the-api-key\n", "app-key": "the-app-key"}
SHARED = {"controller/datadog": KEYS}
V1, V2 = {"query": "avg:errors{*}"}, {"apiVersion": "v2", "query": "avg:errors{*}"}


def ask(handler, options=V1, condition="result < 1", secrets=SHARED, **more):
    async def with_keys(request):
        given = [request.headers.get(name) for name in ("DD-API-KEY", "DD-APPLICATION-KEY")]
        if given != ["the-api-key", "the-app-key"]:
            return web.json_response({"errors": [f"Forbidden: {given}"]}, status=403)
        return await handler(request)

    return judged(with_keys, {"datadog": options}, condition, secrets, **more)


def series(*each):
    found = [{"pointlist": [[1.8e12, value] for value in values]} for values in each]
    return answering({"status": "ok", "series": found})


def scalar(*values, **more):
    group = {"type": "group", "name": "pod", "values": [["a"]] * len(values)}
    columns = [group, {"type": "number", "name": "a", "values": values}]
    return answering(
        {"data": {"type": "scalar_response", "attributes": {"columns": columns}}} | more
    )


def test_v1_asks_for_the_interval_and_an_argument_stays_text():
    async def server(request):
        assert (request.method, request.path) == ("GET", "/api/v1/query")
        assert request.query["query"] == "avg:errors{pod:a&to=1 +%20}"
        assert int(request.query["to"]) == pytest.approx(time.time(), abs=60)
        return await series([0, int(request.query["to"]) - int(request.query["from"])])(request)

    options = {"query": "avg:errors{pod:{{args.pod}}}"}
    assert ask(server, options, pod="a&to=1 +%20").value == "300"
    assert ask(server, options | {"interval": "1h"}, pod="a&to=1 +%20").value == "3600"


def test_v2_sends_queries_a_formula_and_an_aggregator():
    seen = []

    async def server(request):
        data = (await request.json())["data"]
        assert (request.path, data["type"]) == ("/api/v2/query/scalar", "scalar_request")
        seen.append(data["attributes"])
        return await scalar(0.5)(request)

    several = {"queries": {"a": "x{{args.pod}}", "b": "y"}, "formula": "a / b", "aggregator": "sum"}
    assert ask(server, {"apiVersion": "v2"} | several, pod='"}').value == "0.5"
    assert ask(server, V2).result == "Successful"
    alike = {"data_source": "metrics", "aggregator": "sum"}
    assert seen[0]["queries"] == [
        alike | {"name": "a", "query": 'x"}'},
        alike | {"name": "b", "query": "y"},
    ]
    assert [each["formulas"] for each in seen] == [[{"formula": "a / b"}], []]
    assert seen[1]["queries"][0]["aggregator"] == "last"
    assert seen[1]["to"] - seen[1]["from"] == 300_000


@pytest.mark.parametrize(
    ("options", "handler", "result", "words"),
    [
        (V1, series([5, 0.5]), "Successful", ""),
        (V1, series([0.5, 5, None]), "Failed", ""),
        (V1, series([None], [5]), "Failed", ""),
        (V1, series(), "Error", "no data"),
        (V1, series([None]), "Error", "no data"),
        (V1, series(["NaN"]), "Inconclusive", "no data: got NaN"),
        (V1, series([0], [5]), "Error", "gives 2 series"),
        (V1, answering({"status": "error", "error": "Bad", "series": []}), "Error", "200: Bad"),
        (V1, answering({}), "Error", "other than a query's answer"),
        (V1, answering("<html>"), "Error", "other than a query's answer"),
        (V2, scalar(5), "Failed", ""),
        (V2, scalar(), "Error", "no data"),
        (V2, scalar(None), "Error", "no data"),
        (V2, scalar(0, 5), "Error", "gives 2 series"),
        (V2, scalar(0, errors="b timed out"), "Error", "200: b timed out"),
        (V2, answering({"errors": [{"detail": "Bad formula"}]}, 400), "Error", "400: Bad formula"),
        (V2, answering({"data": {}}), "Error", "other than a query's answer"),
    ],
)
def test_verdicts(options, handler, result, words):
    found = ask(handler, options)
    assert (found.result, words in found.message) == (result, True), found.message


def test_a_condition_may_give_no_data_a_meaning():
    assert ask(series(), condition="default(result, 0) < 1").result == "Successful"
    assert ask(answering("", 502), condition="default(result, 0) < 1").result == "Error"


def test_a_rate_limit_is_waited_out_if_the_timeout_allows():
    began = time.monotonic()
    limited = answering({"errors": ["Too many"]}, 429, {"X-RateLimit-Reset": "0.5"})
    assert ask(in_turn(limited, series([0]))).result == "Successful"
    assert time.monotonic() - began >= 0.5
    found = ask(answering("", 429, {"Retry-After": "60"}))
    assert found.result == "Error"
    assert "HTTP 429: a rate limit, and the timeout leaves no time to wait 60s" in found.message


def test_the_pause_is_the_servers_or_else_doubles():
    def pause(refusals=0, at=""):
        return pause_after(Reply(429, b"", {"Retry-After": at}), refusals)

    assert pause(at=formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=5)
    assert [pause(0), pause(1, at="0"), pause(2, at="soon"), pause(2, at="7")] == [0.25, 0.5, 1, 7]


def test_where_the_keys_are_found():
    def outcome(secrets, **ref):
        return ask(series([0]), V1 | {"secretRef": ref}, secrets=secrets).message

    wrong, holds = KEYS | {"app-key": "another-key"}, "successCondition holds"
    assert outcome(SHARED | {"shop/datadog": wrong}) == holds
    assert outcome({"controller/datadog": None, "shop/datadog": KEYS}) == holds
    assert outcome({"controller/a": KEYS}, name="a") == holds
    assert outcome({"controller/a": wrong, "shop/a": KEYS}, name="a", namespaced=True) == holds
    assert outcome({"controller/a": wrong}, name="a").endswith("Forbidden: ['***', '***']")
    assert outcome({"controller/a": {"address": URL}}, name="a").endswith("has no key 'api-key'")
    assert outcome({"controller/datadog": None}) == (
        "the Secret controller/datadog may not be read, and the Secret shop/datadog does not exist"
    )


def test_an_address_in_a_template_gets_none_of_the_controllers_keys(monkeypatch):
    def with_variables(url):
        monkeypatch.setenv("DD_ADDRESS", url)
        monkeypatch.setenv("DD_API_KEY", "the-api-key")
        monkeypatch.setenv("DD_APP_KEY", "the-app-key")

    assert ask(series([0]), secrets={}, on_start=with_variables).result == "Successful"
    found = ask(series([0]), V1 | {"address": URL}, on_start=with_variables)
    assert found.message.endswith("Forbidden: [None, None]")


def test_analyze_needs_no_cluster_for_keys_in_the_environment(tmp_path, monkeypatch):
    metric = {"name": "m", "successCondition": "result == 3", "provider": {"datadog": V1}}
    (tmp_path / "t.yaml").write_text(json.dumps(template(metrics=[metric])))
    with serving(lambda path: (200, {"series": [{"pointlist": [[0, 3]]}]})) as url:
        for name, value in {"DD_ADDRESS": url, "DD_API_KEY": "a", "DD_APP_KEY": "b"}.items():
            monkeypatch.setenv(name, value)
        missing = ("--kubeconfig", tmp_path / "none")
        assert reconciler("analyze", tmp_path / "t.yaml", *missing).out.startswith("Successful")
