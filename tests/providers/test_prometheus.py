import asyncio
import math

import pytest
from aiohttp import web

from reconciler.providers.base import ProviderError
from reconciler.providers.common.prometheus_api import ADDRESS_VARIABLE
from tests.providers.reading import answering, ask, measure

ONE = {"status": "success", "data": {"resultType": "scalar", "result": [0, "1"]}}
TWO_SERIES = (
    'label_replace(vector(1), "a", "1", "", "") or label_replace(vector(2), "a", "2", "", "")'
)
LAST_MINUTE = {"start": 'now() - duration("1m")', "end": "now()", "step": "25s"}


@pytest.fixture
def real(sandbox, gateway):
    def query(text, **fields):
        fields = {"address": sandbox.prometheus, "query": text} | fields
        return asyncio.run(measure(prometheus=fields))

    return query


def test_scalars_vectors_and_matrices(real):
    assert real("scalar(vector(1.5))") == 1.5
    assert real("vector(1) + 1") == [2]
    assert sorted(real(TWO_SERIES)) == [1, 2]
    assert real("no_such_metric") == []
    assert real("vector(1) / 0") == [math.inf]
    assert math.isnan(real("scalar(no_such_metric)"))
    assert real(TWO_SERIES, rangeQuery=LAST_MINUTE) == [1, 1, 1, 2, 2, 2]
    first, _, last = real("time()", rangeQuery=LAST_MINUTE)
    assert last - first == pytest.approx(50)


def test_prometheus_says_what_is_wrong(real):
    with pytest.raises(ProviderError, match=r"HTTP 400: .*parse error: unclosed left paren"):
        real("sum(up")
    with pytest.raises(ProviderError, match="must give a scalar, a vector or a matrix"):
        real('"text"')
    with pytest.raises(ProviderError, match="must not be before start"):
        real("1", rangeQuery=LAST_MINUTE | {"end": 'now() - duration("1h")'})
    with pytest.raises(ProviderError, match=r"^rangeQuery\.start: "):
        real("1", rangeQuery=LAST_MINUTE | {"start": "yesterday"})


def test_the_address_may_come_from_the_environment(real, sandbox, monkeypatch):
    monkeypatch.setenv(ADDRESS_VARIABLE, sandbox.prometheus)
    assert real("1", address="") == 1
    monkeypatch.delenv(ADDRESS_VARIABLE)
    with pytest.raises(ProviderError, match=f"give `address`, or set {ADDRESS_VARIABLE}"):
        real("1", address="")


def test_behind_a_proxy_with_a_prefix_that_only_allows_get():
    text = 'up{a=~"b+&c%20"}'

    async def proxy(request):
        if request.method != "GET":
            return web.Response(status=405)
        assert request.path == "/prom/api/v1/query"
        assert dict(request.query) == {"tenant": "a", "query": text, "timeout": "30"}
        assert request.headers["X-Scope-OrgID"] == "a"
        return web.json_response(ONE)

    headers = [{"key": "X-Scope-OrgID", "value": "a"}]
    assert ask(proxy, "prometheus", at="{}/prom/?tenant=a", query=text, headers=headers) == 1


def vector(sample):
    return ONE | {"data": {"resultType": "vector", "result": [sample]}}


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (ONE | {"warnings": ["store 2 is down"]}, "may have left data out: store 2 is down"),
        (ONE | {"isPartial": True}, "may have left data out: .* partial"),
        ({"status": "error", "error": "bad token hunter2"}, r"bad token \*\*\*$"),
        ("<html>Log in</html>", "check the address"),
        ({"status": "success"}, "malformed"),
        (vector({"value": [0, "many"]}), "malformed"),
        (vector({"histogram": [0, {}]}), "malformed"),
    ],
)
def test_an_answer_that_cannot_be_trusted_is_an_error(answer, complaint):
    headers = [{"key": "Authorization", "value": "Bearer hunter2"}]
    with pytest.raises(ProviderError, match=complaint):
        ask(answering(answer), "prometheus", query="up", headers=headers)


def test_mere_advice_is_no_error():
    advised = ONE | {"warnings": ["PromQL info: metric might not be a counter"], "isPartial": False}
    assert ask(answering(advised), "prometheus", query="up") == 1
