"""Adds services' header and mirror routing to the user's own route, and removes it again.

An annotation says which rules are ours. A rule's name cannot: older Gateway API CRDs have none.
Our mirror in a rule is the one that names a revision's Service.
"""

import copy
from collections.abc import Collection, Mapping

from pydantic import BaseModel, Field, ValidationError

from reconciler.core import labels
from reconciler.core.header_mirror import Header, HeaderMirrorRouting
from reconciler.core.names import revision_name
from reconciler.core.objects import Manifest, ServiceKey, dig, digest, mappings
from reconciler.routers.base import MatchesHeaders, MirrorsRequests, SplitsRoutes
from reconciler.routers.common.weights import backends_of, divide, names_revision, share_of

Routings = Mapping[ServiceKey, HeaderMirrorRouting]
_Mark = tuple[str, int, int]  # a rule's fingerprint, and which it is of how many that have it


class _Note(BaseModel, serialize_by_alias=True):
    services: dict[str, HeaderMirrorRouting] = Field({}, alias="detours")
    rules: list[_Mark] = []


def remove_all(route: Manifest, service: ServiceKey, router: SplitsRoutes) -> Routings:
    """Removes the headers and mirrors of every service from `route`, and returns them."""
    note = _take_note(route)
    found = {service._replace(name=name): each for name, each in note.services.items()}
    if note.rules and isinstance(router, MatchesHeaders):
        _remove_headers(route, note.rules, found, router)
    if isinstance(router, MirrorsRequests):

        def is_ours(backend: Manifest) -> bool:
            return any(names_revision(backend, key, router) for key in (service, *found))

        for rule in router.http_rules(route):
            router.remove_mirrors(rule, is_ours)
    return found


def add_all(route: Manifest, routings: Routings, router: SplitsRoutes) -> dict[ServiceKey, str]:
    """Adds them to a route that has none. Returns why any had to be left out."""
    wanted = {key: each for key, each in sorted(routings.items()) if each.header or each.mirror}
    if not wanted:
        return {}
    theirs, faults = [rule for _, rule in router.rules(route)], {}
    for service, each in wanted.items():
        header = each.header and _add_header(route, service, each.canary, each.header, router)
        mirror = each.mirror and _add_mirror(route, service, each.canary, each.mirror, router)
        faults[service] = header or mirror or ""
    note = _Note(detours={key.name: each for key, each in wanted.items()})
    if isinstance(router, MatchesHeaders):
        marked = zip(_marks(route, router), router.http_rules(route), strict=True)
        note.rules = [mark for mark, rule in marked if not any(rule is each for each in theirs)]
    annotations = dig(route, "metadata", "annotations", default={})
    route["metadata"]["annotations"] = annotations | {labels.HEADER_MIRROR: note.model_dump_json()}
    return faults


def _add_header(
    route: Manifest, service: ServiceKey, canary: str, header: Header, router: SplitsRoutes
) -> str:
    no_rule = f"has no rule for {service.name} that can match the header {header[0]}"
    if not isinstance(router, MatchesHeaders):
        return no_rule

    def serves(rule: Manifest) -> bool:
        return share_of(_backends(rule, router), service, router) > 0

    rules = router.http_rules(route)
    placed = router.with_header(rules, serves, header)
    added = [i for i, rule in enumerate(placed) if not any(rule is each for each in rules)]
    if not added:
        return no_rule
    if fault := router.header_fault(placed, list(filter(serves, rules)), header[0]):
        return fault
    for index in added:
        rule = placed[index] = copy.deepcopy(placed[index])
        if serves(rule):
            backends = divide(_backends(rule, router), service, {canary: 100}, router)
            rule[router.backends_field] = backends
    rules[:] = placed
    return ""


def _remove_headers(
    route: Manifest, noted: list[_Mark], services: Collection[ServiceKey], router: MatchesHeaders
) -> None:
    rules = router.http_rules(route)
    ours = [
        index
        for index, (fingerprint, nth, count) in enumerate(_marks(route, router))
        if any(each[:2] == (fingerprint, nth) and each[2] <= count for each in noted)
    ]
    # Whoever applies the route again replaces the rules and leaves the note, which is then void.
    backends = [each for index in ours for each in _backends(rules[index], router)]
    if any(names_revision(each, key, router) for each in backends for key in services):
        for index in reversed(ours):
            del rules[index]


def _add_mirror(
    route: Manifest, service: ServiceKey, canary: str, percent: int, router: SplitsRoutes
) -> str:
    """In each rule, mirrors that percentage of the service's share."""
    fault = f"has no rule for {service.name} whose requests can be mirrored"
    if not isinstance(router, MirrorsRequests):
        return fault
    for rule in router.http_rules(route):
        if share := share_of(_backends(rule, router), service, router):
            fault, ours = "", backends_of(_backends(rule, router), service, router)
            to = [router.retarget(x, revision_name(service.name, canary), canary) for x in ours]
            if to != ours:  # or the canary would get the same request twice
                router.add_mirror(rule, to[0], max(1, round(percent * share)))
    return fault


def _take_note(route: Manifest) -> _Note:
    if (text := dig(route, "metadata", "annotations", labels.HEADER_MIRROR)) is None:
        return _Note()
    del route["metadata"]["annotations"][labels.HEADER_MIRROR]
    if not route["metadata"]["annotations"]:
        del route["metadata"]["annotations"]
    try:
        return _Note.model_validate_json(text)
    except ValidationError:
        return _Note()


def _marks(route: Manifest, router: MatchesHeaders) -> list[_Mark]:
    prints = [digest(router.rule_identity(rule)) for rule in router.http_rules(route)]
    return [
        (each, prints[:index].count(each), prints.count(each)) for index, each in enumerate(prints)
    ]


def _backends(rule: Manifest, router: SplitsRoutes) -> list[Manifest]:
    return mappings(rule.get(router.backends_field))
