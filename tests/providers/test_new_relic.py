"""Against a mock of NerdGraph. Every profile that is used names the mock's address."""

import base64

import pytest

from reconciler.providers.base import ProviderError
from reconciler.providers.common.profiles import Profile
from reconciler.providers.new_relic import nerdgraph_url
from tests.providers.reading import URL, answering, in_turn, judged

PROFILE = {
    "personal-api-key": "NRAK-1234",
    "account-id": "42",
    "base-url-nerdgraph": f"{URL}/graphql",
}
NRQL = "FROM Transaction SELECT average(duration) AS ms WHERE appName = '{{args.app}}'"


def ask(handler, condition="result.ms < 1", keys=PROFILE, **options):
    secrets = {f"controller/{options.get('profile', 'newrelic')}": keys}
    return judged(handler, {"newRelic": {"query": NRQL} | options}, condition, secrets, app='") {')


def rows(*results, **more):
    return answering({"data": {"actor": {"account": {"nrql": {"results": results}}}}} | more)


def test_the_query_is_a_variable():
    async def server(request):
        assert (request.path, request.headers["API-Key"]) == ("/graphql", "NRAK-1234")
        body = await request.json()
        nrql = NRQL.replace("{{args.app}}", '") {')
        assert body["variables"] == {"account": 42, "nrql": nrql, "timeout": 20}
        assert "Transaction" not in body["query"]
        return await rows({"ms": 0.5})(request)

    assert ask(server, profile="team", timeout=20).result == "Successful"


@pytest.mark.parametrize(
    ("handler", "result", "words"),
    [
        (rows({"ms": 2}), "Failed", ""),
        (rows({"ms": None}), "Error", "nil"),
        (rows(), "Error", "no data"),
        (rows({}), "Error", "no data"),
        (rows({"ms": 0}, errors=[{"message": "Timed out"}]), "Error", "200: Timed out"),
        (answering({"errors": [{"message": "Bad NRAK-1234"}]}, 401), "Error", "401: Bad ***"),
        (answering({"data": {"actor": {"account": None}}}), "Error", "other than a query's"),
        (answering("", 429, {"Retry-After": "90"}), "Error", "a rate limit"),
    ],
)
def test_verdicts(handler, result, words):
    found = ask(handler)
    assert (found.result, words in found.message) == (result, True), found.message


def test_several_rows_are_a_list_and_a_throttled_query_is_repeated():
    throttled = answering({"errors": [{"extensions": {"errorClass": "TOO_MANY_REQUESTS"}}]})
    server = in_turn(throttled, rows({"average.duration": 1}, {"average.duration": 2}))
    assert ask(server, "result[1]['average.duration'] == 2").result == "Successful"


def test_a_profile_is_checked():
    def url(region):
        """Nothing is sent."""
        return str(nerdgraph_url(Profile("it", {"region": base64.b64encode(region).decode()})))

    assert url(b"") == "https://api.newrelic.com/graphql"
    assert url(b"EU\n") == "https://api.eu.newrelic.com/graphql"
    with pytest.raises(ProviderError, match="the key 'region' of it must be us or eu"):
        url(b"mars")
    assert "is not a number" in ask(rows(), keys=PROFILE | {"account-id": "x"}).message
