"""Istio's VirtualService. Each revision is a subset, from a DestinationRule that we make."""

import json
from collections.abc import Iterator

from reconciler.core import regex
from reconciler.core.header_mirror import Header, is_regex
from reconciler.core.objects import Manifest, dig, mappings
from reconciler.routers.base import (
    H2C,
    Claim,
    MatchesHeaders,
    MirrorsRequests,
    RequestMatch,
    RouteStatus,
    Test,
    texts,
)
from reconciler.spec.schema import Location
from reconciler.spec.service import Route


class Istio(MatchesHeaders, MirrorsRequests):
    name = "istio"
    api_version = "networking.istio.io/v1"
    kinds = ("VirtualService",)
    supporting_kinds = ("DestinationRule",)
    grpc_protocols = (H2C, "grpc", "http2", "https")
    has_grpc_kind = False
    backends_field = "route"

    def faults(self, route: Route) -> Iterator[tuple[Location, str]]:
        if route.gateway and not route.hosts:
            yield (), "needs hosts to go with an Istio gateway"
        if route.gateway and route.gateway.section_name:
            yield ("gateway", "sectionName"), "an Istio gateway has none; remove it"

    def claims(self, route: Manifest) -> Iterator[tuple[Claim, list[str]]]:
        namespace = route["metadata"].get("namespace") or ""
        for name in texts(dig(route, "spec", "gateways")):
            gateway = f"Istio's gateway {name if '/' in name else f'{namespace}/{name}'}"
            for rule in self.http_rules(route) if name != "mesh" else ():
                backends = texts([self.target(x, namespace) for x in mappings(rule.get("route"))])
                for match in mappings(rule.get("match")) or [{}]:
                    others = match if dig(match, "uri", "prefix") is None else match | {"uri": None}
                    path = str(dig(match, "uri", "prefix", default="/"))
                    conditions = json.dumps({k: v for k, v in others.items() if v}, sort_keys=True)
                    for host in texts(dig(route, "spec", "hosts")):
                        yield Claim(RequestMatch(gateway, host, path, conditions)), backends

    def status(self, live: Manifest) -> RouteStatus:
        """Istio renews `observedGeneration` only along with a complaint."""
        return RouteStatus()

    # Weights

    def rules(self, route: Manifest) -> Iterator[tuple[str, Manifest]]:
        for protocol in ("http", "tls", "tcp"):
            for index, rule in enumerate(mappings(dig(route, "spec", protocol))):
                yield f"{protocol}[{index}]", rule

    def target(self, backend: Manifest, namespace: str) -> str:
        return istio_service(str(dig(backend, "destination", "host", default="")), namespace)

    def retarget(self, backend: Manifest, name: str, revision: str) -> Manifest:
        destination = {k: v for k, v in backend["destination"].items() if k != "subset"}
        destination["host"] = ".".join([name, *destination["host"].split(".")[1:]])
        return backend | {"destination": destination | ({"subset": revision} if revision else {})}

    def weight(self, backend: Manifest, backends: list[Manifest]) -> int:
        if len(backends) == 1:
            return 100
        return weight if isinstance(weight := backend.get("weight"), int) else 0

    # Headers

    def http_rules(self, route: Manifest) -> list[Manifest]:
        return mappings(dig(route, "spec", "http"))

    def rule_identity(self, rule: Manifest) -> object:
        hosts = [dig(each, "destination", "host") for each in mappings(rule.get("route"))]
        return [rule.get("match"), hosts]

    def with_header(self, rules: list[Manifest], wanted: Test, header: Header) -> list[Manifest]:
        """The first rule that matches wins, so a copy goes right before its original."""
        placed = []
        for rule in rules:
            if wanted(rule) and (matches := list(_narrowed(rule, header))):
                placed.append(rule | {"match": matches})
            placed.append(rule)
        return placed

    # Mirrors

    def add_mirror(self, rule: Manifest, backend: Manifest, percent: int) -> None:
        """Istio refuses `mirror` beside `mirrors`, so the user's joins the list.

        It goes behind ours, unlike one that was listed already, and so it can be put back.
        """
        ours = _mirror(backend["destination"], percent)
        if destination := rule.pop("mirror", None):
            rule["mirrors"] = [ours, _as_listed(rule, destination)]
        else:
            listed = mappings(rule.get("mirrors"))
            rule["mirrors"] = [*listed[:1], ours, *listed[1:]]

    def remove_mirrors(self, rule: Manifest, is_ours: Test) -> None:
        listed = mappings(rule.get("mirrors"))
        kept = [each for each in listed if not is_ours(each)]
        if kept == listed:
            return
        del rule["mirrors"]
        destination = kept[0].get("destination") if kept else None
        if destination and is_ours(listed[0]) and kept == [_as_listed(rule, destination)]:
            rule["mirror"] = destination
        elif kept:
            rule["mirrors"] = kept


def istio_service(host: str, namespace: str) -> str:
    """Istio completes only a name with no dot, so `shop.shop` is some other host."""
    name, *domain = host.split(".")
    return name if not domain or (domain[:2] == [namespace, "svc"] and domain[2:]) else ""


def _narrowed(rule: Manifest, header: Header) -> Iterator[Manifest]:
    """A match has one test for each header, so ours and the user's must become one."""
    name, value = header[0].lower(), header[1]
    for match in mappings(rule.get("match")) or [{}]:
        headers = {key.lower(): test for key, test in dig(match, "headers", default={}).items()}
        test = headers.get(name) or {"prefix": ""}
        if not is_regex(header):
            if test == {"exact": value} or ("prefix" in test and value.startswith(test["prefix"])):
                yield match | {"headers": headers | {name: {"exact": value}}}
        elif test == {"prefix": ""}:
            yield match | {"headers": headers | {name: {"regex": value}}}
        elif "exact" in test and regex.matches(value, str(test["exact"])):
            yield match


def _as_listed(rule: Manifest, destination: Manifest) -> Manifest:
    if (percentage := rule.get("mirrorPercentage")) is not None:
        return _mirror(destination, dig(percentage, "value", default=0))
    deprecated = dig(rule, "mirrorPercent", default=dig(rule, "mirror_percent", default=100))
    return _mirror(destination, deprecated)


def _mirror(destination: Manifest, percent: float) -> Manifest:
    return {"destination": destination, "percentage": {"value": percent}}
