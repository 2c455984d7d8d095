"""The rows of an NRQL query, through New Relic's NerdGraph API."""

from typing import Any

from yarl import URL

from reconciler.core.objects import Manifest, dig, mappings
from reconciler.net.client import Reply, parse_url, post_json, server_of
from reconciler.providers.base import MeasurementContext, MetricProvider, ProviderError
from reconciler.providers.common.login import log_in
from reconciler.providers.common.profiles import Profile, read_profile
from reconciler.providers.common.replies import expecting
from reconciler.spec.providers import Filled, HttpOptions, Seconds, SecretName
from reconciler.spec.schema import Model

_REGIONS = {"us": "https://api.newrelic.com/graphql", "eu": "https://api.eu.newrelic.com/graphql"}
_DEFAULT_SECONDS = 5  # that New Relic may spend on the query
_SECONDS_IN_TRANSIT = 10
# The NRQL is a variable, so nothing in it is read as GraphQL.
_QUERY = """query($account: Int!, $nrql: Nrql!, $timeout: Seconds) {
  actor { account(id: $account) { nrql(query: $nrql, timeout: $timeout) { results } } }
}"""


class NewRelic(Model):
    query: Filled
    profile: SecretName = ""
    timeout: Seconds = 0


class NewRelicProvider(MetricProvider[NewRelic]):
    name = "newRelic"
    options = NewRelic

    def needs_cluster(self, written: Manifest) -> bool:
        return True

    async def measure(self, options: NewRelic, context: MeasurementContext) -> Any:
        profile = await read_profile(options.profile or "newrelic", context)
        key, account = profile.required("personal-api-key"), profile.required("account-id")
        if not account.isdecimal():
            raise ProviderError(f"{profile.place('account-id')} is not a number")
        url, seconds = nerdgraph_url(profile), int(options.timeout) or _DEFAULT_SECONDS
        variables = {"account": int(account), "nrql": options.query, "timeout": seconds}
        request = post_json(url, {"query": _QUERY, "variables": variables})
        login = log_in(HttpOptions(), url, seconds + _SECONDS_IN_TRANSIT, {"Api-Key": key})
        async with login as client:
            reply = await client.query(request, _is_throttled)

        answer, who = reply.json(), f"New Relic at {server_of(url)}"
        if (errors := dig(answer, "errors")) or not reply.ok:  # even beside some data
            raise client.refusal(who, reply, errors)
        with expecting(who):
            rows = [dict(each) for each in answer["data"]["actor"]["account"]["nrql"]["results"]]
        if not any(rows):
            raise ProviderError(f"no data: {who} found no rows for the query")
        return rows[0] if len(rows) == 1 else rows


def nerdgraph_url(profile: Profile) -> URL:
    if address := profile.optional("base-url-nerdgraph"):
        return parse_url(address, profile.place("base-url-nerdgraph"))
    if not (address := _REGIONS.get(profile.optional("region").lower() or "us", "")):
        raise ProviderError(f"{profile.place('region')} must be us or eu")
    return URL(address)


def _is_throttled(reply: Reply) -> bool:
    errors = mappings(dig(reply.json(), "errors"))
    return any(dig(each, "extensions", "errorClass") == "TOO_MANY_REQUESTS" for each in errors)
