"""The `provider` of a Flagger MetricTemplate, as one of ours.

Each keeps its address, and takes its login from the same Secret and keys as before, by arguments.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from reconciler.core.objects import Manifest
from reconciler.importing.fields import Fields
from reconciler.importing.queries import NotCarried
from reconciler.spec.scalars import format_duration, parse_duration
from reconciler.spec.tags import tag

_WINDOWS = 10  # of the metric's interval, which Flagger asks Datadog and CloudWatch for


@dataclass
class CarriedQuery:
    kind: str
    options: Manifest
    value: str = "result[0]"  # the one number that Flagger compares
    arguments: list[Manifest] = field(default_factory=list)


@dataclass
class _Given:
    provider: Fields
    query: str
    interval: str
    namespace: str
    arguments: list[Manifest] = field(default_factory=list)

    def secret(self, key: str) -> str:
        if not (name := self.provider.at("secretRef").text("name")):
            raise NotCarried("its MetricTemplate needs a secretRef")
        source = {"secretKeyRef": {"name": name, "key": key}}
        self.arguments.append({"name": f"{name}-{key}", "valueFrom": source})
        return tag(f"{name}-{key}")

    def window(self) -> str:
        try:
            return format_duration(_WINDOWS * parse_duration(self.interval))
        except ValueError as error:
            raise NotCarried(f"its interval {error}") from None

    def server(self, keys: dict[str, str] | None = None) -> Manifest:
        found = self.provider.pick("address") | {"query": self.query}
        if self.provider.flag("insecureSkipVerify"):
            found["insecure"] = True
        own = self.provider.at("headers")
        headers = {name: ", ".join(own.texts(name)) for name in own.value} | (keys or {})
        if headers:
            found["headers"] = [{"key": key, "value": text} for key, text in headers.items()]
        return found

    def server_with_password(self) -> Manifest:
        if not self.provider.at("secretRef").text("name"):
            return self.server()
        advice = "with a username and a password; a token goes in `headers`"
        self.provider.remark("secretRef", f"must be in {self.namespace}, {advice}")
        login = {key: self.secret(key) for key in ("username", "password")}
        return self.server() | {"authentication": {"basicAuth": login}}


def _prometheus(given: _Given) -> CarriedQuery:
    return CarriedQuery("prometheus", given.server_with_password())


def _graphite(given: _Given) -> CarriedQuery:
    return CarriedQuery("graphite", given.server_with_password(), "result[-1]")


def _datadog(given: _Given) -> CarriedQuery:
    keys = {
        "DD-API-KEY": given.secret("datadog_api_key"),
        "DD-APPLICATION-KEY": given.secret("datadog_application_key"),
    }
    given.provider.remark("secretRef", f"must be in {given.namespace}")
    given.provider.remark("type", "the newest point is judged, and not the oldest")
    options = {"address": "https://api.datadoghq.com"} | given.server(keys)
    return CarriedQuery("datadog", options | {"interval": given.window()}, "result")


def _influxdb(given: _Given) -> CarriedQuery:
    if "secretRef" not in given.provider:
        return CarriedQuery("influxdb", given.server())
    given.provider.remark("secretRef", f"must be in {given.namespace}")
    options = given.server({"Authorization": f"Token {given.secret('token')}"})
    return CarriedQuery("influxdb", options | {"org": given.secret("org")})


def _cloud_watch(given: _Given) -> CarriedQuery:
    def in_argos_spelling(value: Manifest) -> Manifest:
        return {key[:1].lower() + key[1:]: item for key, item in value.items()}

    try:
        queries: Any = json.loads(given.query, object_hook=in_argos_spelling)
    except ValueError:
        raise NotCarried("its query is not JSON; write it out") from None
    given.provider.remark("type", "signs as the controller; give that Flagger's AWS role")
    options = given.provider.pick("region") | {"interval": given.window()}
    return CarriedQuery(
        "cloudWatch", options | {"metricDataQueries": queries}, "result[0].Values[0]"
    )


# Flagger's `newrelic` is not here: it uses the Insights API, whose keys NerdGraph does not take.
TYPES: dict[str, Callable[[_Given], CarriedQuery]] = {
    "prometheus": _prometheus,
    "graphite": _graphite,
    "datadog": _datadog,
    "influxdb": _influxdb,
    "cloudwatch": _cloud_watch,
}


def carried(provider: Fields, query: str, interval: str, namespace: str) -> CarriedQuery:
    given = _Given(provider, query, interval, namespace)
    found = TYPES[provider.text("type")](given)
    found.arguments = given.arguments
    return found
