"""Gateway API's HTTPRoute and GRPCRoute, behind any gateway that implements them."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from reconciler.core import labels
from reconciler.core.header_mirror import Header, is_regex
from reconciler.core.names import REVISION_PATTERN
from reconciler.core.objects import Manifest, ObjectKey, dig, mappings
from reconciler.routers.base import (
    H2C,
    AdoptsRoutes,
    Claim,
    MatchesHeaders,
    MirrorsRequests,
    RequestMatch,
    RouteStatus,
    Test,
    UsesGateways,
    texts,
)
from reconciler.spec.inference_pool import names_a_pool
from reconciler.spec.schema import Location
from reconciler.spec.service import Route

_GROUP = "gateway.networking.k8s.io"
_MAX_HOSTS, _MAX_RULES, _MAX_MATCHES = 16, 16, 128  # of one route
_EXACT, _PATTERN = "Exact", "RegularExpression"
_EVERY_PATH = [{"path": {"type": "PathPrefix", "value": "/"}}]
_TRIAL_MATCHES = {
    "HTTPRoute": {"path": {"type": _EXACT, "value": "/.reconciler-trial"}},
    "GRPCRoute": {"method": {"service": "reconciler.Trial"}},
}
# These pass the conformance tests of all three features of a mirror, but list no features.
_MIRROR_WITHOUT_SAYING = (
    "gateway.envoyproxy.io/gatewayclass-controller",
    "istio.io/gateway-controller",
)

_Terms = dict[str, tuple[str, str]]  # a type and a value, by name


class GatewayApi(MatchesHeaders, MirrorsRequests, AdoptsRoutes, UsesGateways):
    name = "gateway-api"
    api_version = f"{_GROUP}/v1"
    kinds = ("HTTPRoute", "GRPCRoute")
    grpc_protocols = (H2C, "https")  # not Istio's `grpc`: Traefik fails every call to such a port
    backends_field = "backendRefs"
    attachment_fields = ("parentRefs", "hostnames")

    def faults(self, route: Route) -> Iterator[tuple[Location, str]]:
        if not (route.ref or route.gateway):
            yield (), "needs a gateway, or a ref to a route of your own"
        if "*" in route.hosts:
            yield ("hosts", route.hosts.index("*")), "for every host, leave hosts out"
        if len(route.hosts) > _MAX_HOSTS:
            yield ("hosts",), f"an HTTPRoute has at most {_MAX_HOSTS}; add a route"

    def claims(self, route: Manifest) -> Iterator[tuple[Claim, list[str]]]:
        namespace = route["metadata"].get("namespace") or ""
        for parent in mappings(dig(route, "spec", "parentRefs")):
            kind, where = parent.get("kind", "Gateway"), parent.get("namespace", namespace)
            gateway = f"{kind} {where}/{parent.get('name')}"
            listener = str(parent.get("sectionName") or parent.get("port") or "")
            for rule in self.http_rules(route):
                backends = texts([self.target(each, namespace) for each in _backends(rule)])
                for match in _written(rule):
                    path = str(dig(match, "path", "value", default="/"))
                    for host in texts(dig(route, "spec", "hostnames")) or [""]:
                        place = RequestMatch(gateway, host, path, _beside_path(match))
                        yield Claim(place, listener), backends

    def status(self, live: Manifest) -> RouteStatus:
        refusal = next(filter(None, self.refusals(live).values()), "")
        pending = f"{ObjectKey.of(live)}: {refusal}" if refusal else super().status(live).pending
        parents = dig(live, "status", "parents", default=[])
        is_dated = all(any("observedGeneration" in x for x in _conditions(p)) for p in parents)
        return RouteStatus(pending, is_reliable=is_dated)

    # Weights

    def rules(self, route: Manifest) -> Iterator[tuple[str, Manifest]]:
        return ((f"rules[{index}]", rule) for index, rule in enumerate(self.http_rules(route)))

    def target(self, backend: Manifest, namespace: str) -> str:
        is_service = not backend.get("group") and backend.get("kind") in (None, "Service")
        is_local = backend.get("namespace") in (None, namespace)
        name = str(backend.get("name"))
        # A revision's pool has the name of its Service.
        is_copy = names_a_pool(backend, namespace) and re.search(f"-{REVISION_PATTERN}$", name)
        return name if (is_service and is_local) or is_copy else ""

    def retarget(self, backend: Manifest, name: str, revision: str) -> Manifest:
        return backend | {"name": name}

    # Headers

    def http_rules(self, route: Manifest) -> list[Manifest]:
        return mappings(dig(route, "spec", "rules"))

    def rule_identity(self, rule: Manifest) -> object:
        return [_asks(rule), [each.get("name") for each in _backends(rule)]]

    def with_header(self, rules: list[Manifest], wanted: Test, header: Header) -> list[Manifest]:
        return _with_header(rules, wanted, header)

    def header_fault(self, placed: list[Manifest], copied: list[Manifest], name: str) -> str:
        if named := [rule["name"] for rule in copied if "name" in rule]:
            return (
                f"has a named rule, {named[0]}, and its copy for the header {name} would escape "
                "any policy attached to that name; attach those to the route, and remove the name"
            )
        matches = sum(len(_written(rule)) for rule in placed)
        if len(placed) > _MAX_RULES or matches > _MAX_MATCHES:
            return (
                f"would need {len(placed)} rules with {matches} matches for the header {name}, "
                f"and may have {_MAX_RULES} with {_MAX_MATCHES}; move some rules to another route"
            )
        return ""

    # Mirrors

    def add_mirror(self, rule: Manifest, backend: Manifest, percent: int) -> None:
        # With the server's defaults, so that the stored route is the one that we would write again.
        target = {"group": "", "kind": "Service"}
        target |= {field: value for field, value in backend.items() if field in ("name", "port")}
        # Older CRDs have no `percent`, and mirror every request.
        mirror = {"backendRef": target} | ({"percent": percent} if percent < 100 else {})
        added = {"type": "RequestMirror", "requestMirror": mirror}
        rule["filters"] = [*mappings(rule.get("filters")), added]

    def remove_mirrors(self, rule: Manifest, is_ours: Test) -> None:
        listed = mappings(rule.get("filters"))
        kept = [x for x in listed if not is_ours(dig(x, "requestMirror", "backendRef", default={}))]
        if kept:
            rule["filters"] = kept
        elif listed:
            del rule["filters"]

    # Gateways

    def attached_to(self, route: Manifest) -> object:
        parents = dig(route, "spec", "parentRefs", default=[])
        hosts = dig(route, "spec", "hostnames", default=[])
        return {_parent_identity(route, each) for each in parents}, set(hosts)

    def refusals(self, route: Manifest) -> dict[object, str]:
        generation = route["metadata"].get("generation", 0)
        return {
            _parent_identity(route, parent): why and f"gateway {parent['name']} {why}"
            for parent in dig(route, "spec", "parentRefs", default=[])
            for why in [_unaccepted(route, parent, generation)]
        }

    def trial_spec(self, kind: str) -> Manifest:
        return {"rules": [{"matches": [_TRIAL_MATCHES[kind]]}]}

    def mirror_features(self, route: Manifest) -> set[str]:
        """Gateway API names no such features for a GRPCRoute, so those of an HTTPRoute stand in."""
        needed = set()
        for rule in self.http_rules(route):
            mirrors = [m for x in mappings(rule.get("filters")) if (m := x.get("requestMirror"))]
            if mirrors:
                needed.add("HTTPRouteRequestMirror")
            if len(mirrors) > 1:
                needed.add("HTTPRouteRequestMultipleMirrors")
            if any("percent" in each for each in mirrors):
                needed.add("HTTPRouteRequestPercentageMirror")
        return needed

    def class_of(self, gateway: Manifest) -> ObjectKey:
        name = dig(gateway, "spec", "gatewayClassName", default="")
        return ObjectKey(_GROUP, "GatewayClass", "", name)

    def why_unsupported(self, gateway_class: Manifest, features: set[str]) -> str:
        listed = dig(gateway_class, "status", "supportedFeatures", default=[])
        if not listed and dig(gateway_class, "spec", "controllerName") in _MIRROR_WITHOUT_SAYING:
            return ""
        # Before Gateway API 1.2 these were bare names.
        missing = features - {x if isinstance(x, str) else x.get("name") for x in listed}
        names = " or ".join(sorted(missing))
        return names and f"does not list {names} in status.supportedFeatures"

    # Adoption

    def losses(self, live: Manifest, desired: Manifest, its_services: set[str]) -> Iterator[str]:
        namespace, theirs, ours = live["metadata"]["namespace"], live["spec"], desired["spec"]
        parents = [_parent_identity(live, each) for each in ours.get("parentRefs", [])]
        for parent in theirs.get("parentRefs", []):
            if _parent_identity(live, parent) not in parents:
                yield f"its parent {parent['name']} (compare the namespace and the sectionName)"
        for host in theirs.get("hostnames") or ["*"]:
            if host not in (ours.get("hostnames") or [host]):
                yield f"the host {host}"
        rendered = [_behaviour(rule) for rule in ours.get("rules", [])]
        ports = {x.get("port") for rule in self.http_rules(desired) for x in _backends(rule)}
        for index, rule in enumerate(theirs.get("rules", [])):
            if (behaviour := _behaviour(rule)) not in rendered:
                yield f"the {' and '.join(sorted(behaviour)) or 'whole'} of spec.rules[{index}]"
            for backend in (x for x in rule.get("backendRefs", []) if x.get("weight", 1)):
                place = backend.get("kind", "Service"), backend.get("namespace", namespace)
                if place != ("Service", namespace) or backend["name"] not in its_services:
                    yield f"its backend {backend['name']}"
                elif backend.get("filters"):
                    yield f"the filters of its backend {backend['name']}"
                elif backend.get("port") not in ports:
                    yield f"the port {backend.get('port')} of its backend {backend['name']}"


def _backends(rule: Manifest) -> list[Manifest]:
    return mappings(rule.get("backendRefs"))


def _written(rule: Manifest) -> list[Manifest]:
    return mappings(rule.get("matches")) or [{}]


def _behaviour(rule: Manifest) -> Manifest:
    """All that a rule does besides choosing a backend."""
    kept = {name: x for name, x in rule.items() if x and name not in ("backendRefs", "name")}
    return {name: x for name, x in kept.items() if (name, x) != ("matches", _EVERY_PATH)}


def _beside_path(match: Manifest) -> str:
    """The same text whether or not the API server has filled in its defaults."""

    def bare(value: object) -> object:
        if isinstance(value, dict):
            defaults = (("type", "Exact"), ("type", "PathPrefix"))
            return {k: bare(v) for k, v in value.items() if (k, v) not in defaults}
        return list(map(bare, value)) if isinstance(value, list) else value

    others = {k: v for k, v in match.items() if k != "path"}
    return json.dumps(
        [dig(match, "path", "type", default="PathPrefix"), bare(others)], sort_keys=True
    )


# What the gateways say of a route


def _parent_identity(route: Manifest, reference: Manifest) -> object:
    full = {"kind": "Gateway", "namespace": route["metadata"]["namespace"]} | reference
    return tuple(map(full.get, ("kind", "namespace", "name", "sectionName", "port")))


def _conditions(parent: Manifest) -> list[Manifest]:
    return list(parent.get("conditions") or [])


def _unaccepted(route: Manifest, parent: Manifest, generation: int) -> str:
    conditions = [
        condition
        for entry in dig(route, "status", "parents", default=[])
        if _parent_identity(route, entry["parentRef"]) == _parent_identity(route, parent)
        for condition in _conditions(entry)
        if condition.get("observedGeneration", generation) == generation  # Linkerd gives none
    ]
    for each in conditions:
        if each["type"] in ("Reconciled", "Programmed") and each["status"] != "True":
            return f"has not put it into effect: {_words(each)}"
        if (each["type"], each["status"]) == ("PartiallyInvalid", "True") and _has_our_rules(route):
            return f"refuses part of it: {_words(each)}"
    verdicts = [each for each in conditions if each["type"] == "Accepted"]
    if any(verdict["status"] == "True" for verdict in verdicts):
        return ""
    return f"refuses it: {_words(verdicts[0])}" if verdicts else "has not confirmed it"


def _has_our_rules(route: Manifest) -> bool:
    """Otherwise the rule that a gateway drops is the user's, and no reason to hold a rollout."""
    is_made = dig(route, "metadata", "labels", labels.SERVICE)
    return bool(is_made or dig(route, "metadata", "annotations", labels.HEADER_MIRROR))


def _words(condition: Manifest) -> str:
    return f"{condition.get('reason')} {condition.get('message', '')}".strip()


# Which match takes a request, and so where a rule's copy for a header goes


class _Asks(NamedTuple):
    """A match, with its defaults."""

    place: tuple[str, ...]  # path and method, which outrank any number of headers
    headers: _Terms
    query: _Terms


class _Match(NamedTuple):
    rule: int
    written: Manifest
    asks: _Asks

    def rank(self, more_headers: int = 0) -> tuple[int, int]:
        return len(self.asks.headers) + more_headers, len(self.asks.query)


def _with_header(rules: list[Manifest], wanted: Test, header: Header) -> list[Manifest]:
    """The most specific match wins, and of equals the first.

    A copy has one header more than its original, so it goes last, where it wins no tie. If it
    still outranks a match that its original loses to, that match is copied too and stays ahead.
    """
    name, term = header[0].lower(), (_PATTERN if is_regex(header) else _EXACT, header[1])
    matches = [
        _Match(index, written, asks)
        for index, rule in enumerate(rules)
        for written, asks in zip(_written(rule), _asks(rule), strict=True)
        if _agree(asks.headers, {name: term})
    ]

    @cache
    def to_copy(index: int) -> frozenset[int]:
        """The match and those that must stay ahead of it, or none if one cannot take the header."""
        if name in matches[index].asks.headers:
            return frozenset()
        rivals = [to_copy(i) for i, each in enumerate(matches) if _overtakes(matches[index], each)]
        return frozenset({index}).union(*rivals) if all(rivals) else frozenset()

    def copy_of(rule: Manifest, matches: list[Manifest]) -> list[Manifest]:
        unnamed = {field: value for field, value in rule.items() if field != "name"}
        return [unnamed | {"matches": matches}] if matches else []

    def narrowed(match: Manifest) -> Manifest:
        added = {"type": term[0], "name": header[0], "value": header[1]}
        return match | {"headers": [*mappings(match.get("headers")), added]}

    copied = {i for at, each in enumerate(matches) if wanted(rules[each.rule]) for i in to_copy(at)}
    placed, last = [], []
    for index, rule in enumerate(rules):
        own = {i: each for i, each in enumerate(matches) if each.rule == index}
        if wanted(rule):  # a match that asks for the header already ties with its copy
            placed += copy_of(
                rule, [m.written for m in own.values() if m.asks.headers.get(name) == term]
            )
        placed.append(rule)
        last += copy_of(rule, [narrowed(each.written) for i, each in own.items() if i in copied])
    return placed + last


def _asks(rule: Manifest) -> list[_Asks]:
    return [
        _Asks(
            _place(match),
            {name.lower(): term for name, term in reversed(_terms(match, "headers").items())},
            _terms(match, "queryParams"),
        )
        for match in _written(rule)
    ]


def _place(match: Manifest) -> tuple[str, ...]:
    if isinstance(method := match.get("method", ""), dict):  # of gRPC
        return method.get("type", _EXACT), method.get("service", ""), method.get("method", "")
    kind = dig(match, "path", "type", default="PathPrefix")
    return kind, dig(match, "path", "value", default="/"), method


def _terms(match: Manifest, field: str) -> _Terms:
    return {
        str(each.get("name")): (each.get("type", _EXACT), each.get("value", ""))
        for each in mappings(match.get(field))
    }


def _overtakes(match: _Match, rival: _Match) -> bool:
    """Would the copy of `match` take a request that `rival` gets now?"""
    ours, theirs = match.asks, rival.asks
    return (
        match.rule != rival.rule
        and (ours.place == theirs.place or ours.place[0] == theirs.place[0] == _PATTERN)
        and (match.rank(), -match.rule) < (rival.rank(), -rival.rule)
        and match.rank(more_headers=1) > rival.rank()
        and _agree(ours.headers, theirs.headers)
        and _agree(ours.query, theirs.query)
    )


def _agree(one: _Terms, other: _Terms) -> bool:
    """Might one request satisfy both?"""
    pairs = ((one[name], other[name]) for name in one.keys() & other.keys())
    return all(a == b or _PATTERN in (a[0], b[0]) for a, b in pairs)
