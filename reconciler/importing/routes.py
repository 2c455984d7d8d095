"""The routes that lead to a service. Each names it once, and the controller does the splitting."""

from collections.abc import Iterator

from reconciler.core import ingress, labels
from reconciler.core.objects import Manifest, ObjectKey, dig, digest, mappings, marked
from reconciler.importing.argo_routing import is_divided
from reconciler.importing.draft import Draft
from reconciler.importing.fields import SourceObject
from reconciler.importing.ingresses import find_ingresses
from reconciler.importing.inventory import (
    DESTINATION_RULE,
    GRPC_ROUTE,
    HTTP_ROUTE,
    INGRESS,
    VIRTUAL_SERVICE,
    Inventory,
    maker_of,
)
from reconciler.importing.workload import labels_of
from reconciler.routers import router_for_ref
from reconciler.routers.base import SplitsRoutes
from reconciler.routers.common.stable_rules import named_rules
from reconciler.routers.common.weights import backend_lists

_GATEWAY_FIELDS = {"name", "namespace", "sectionName"}


def find_routes(draft: Draft, inventory: Inventory) -> None:
    if not draft.spec.get("ports"):
        return
    for source in inventory.within(draft.namespace, HTTP_ROUTE, GRPC_ROUTE, VIRTUAL_SERVICE):
        is_left_out = source.used and source.key not in inventory.kept
        if is_left_out or maker_of(source) or not _rules_for(draft, source.value):
            continue
        route = inventory.keep(source)
        if _lead_testers_to_the_preview(draft, route):
            preview = draft.spec["previewService"]
            source.leave(f"its canary subset became the Service {preview}; attach policies to that")
        rules = _rules_for(draft, route)
        if held := _hold_stable_rules(draft, route, rules):
            advice = (
                f"keeps {', '.join(held)} on the stable revision, which shrinks as traffic moves"
            )
            source.leave(f"{advice}; check that its last pods can carry that")
        elif len({frozenset(str(dig(x, "destination", "subset")) for x in r) for r in rules}) > 1:
            source.leave("its rules led to different subsets, and now all follow the rollout")
        draft.is_split |= len(held) < len(rules)
        for rule in rules:
            rule[:] = _joined(rule, draft, router_for_ref(route["kind"]))
        if not rules or add_route(draft, route, _options(draft, route, inventory)):
            draft.kept.append(source.key)
        else:
            del inventory.kept[source.key]
    find_ingresses(draft, inventory)


def callers_of(service: str, namespace: str, inventory: Inventory) -> Iterator[ObjectKey]:
    for source in inventory.within(namespace, HTTP_ROUTE, GRPC_ROUTE, VIRTUAL_SERVICE):
        router = router_for_ref(source.key.kind)
        backends = (each for rule in backend_lists(source.value, router) for each in rule)
        if any(router.target(each, namespace) == service for each in backends):
            yield source.key
    yield from (
        x.key for x in inventory.within(namespace, INGRESS) if service in _ingress_backends(x)
    )


def _lead_testers_to_the_preview(draft: Draft, route: Manifest) -> bool:
    """Whether it has a rule for the canary's subset alone."""
    rules = [
        rule
        for rule in (_rules_for(draft, route) if draft.canary_subset else ())
        if all(dig(each, "destination", "subset") == draft.canary_subset for each in rule)
    ]
    for rule in rules:
        preview = draft.spec.setdefault("previewService", f"{draft.name[:55]}-preview")
        rule[:] = [router_for_ref(route["kind"]).retarget(each, preview, "") for each in rule]
    return bool(rules)


def _hold_stable_rules(draft: Draft, route: Manifest, ours: list[list[Manifest]]) -> list[str]:
    """Those that met no canary before meet none here."""
    router, held = router_for_ref(route["kind"]), []
    for name, rule in named_rules(route) if draft.has_router else ():
        backends = mappings(rule.get(router.backends_field))
        if any(backends is each for each in ours):
            subsets = {str(dig(each, "destination", "subset")) for each in backends}
            has_alias = any(router.target(x, draft.namespace) in draft.aliases for x in backends)
            if not is_divided(draft, route, rule, has_canary=has_alias or len(subsets) > 1):
                held.append(name)
    if held:
        earlier = filter(None, [dig(route, "metadata", "annotations", labels.STABLE_RULES)])
        route |= marked(route, {}, {labels.STABLE_RULES: ", ".join([*earlier, *held])})
    return held


def add_route(draft: Draft, route: Manifest, options: Manifest) -> bool:
    """Whether its document is needed, as the service's own fields cannot say all of it."""
    ref = {"ref": {"kind": route["kind"], "name": route["metadata"]["name"]}}
    short = _in_short(draft, route)
    draft.spec.setdefault("routes", []).append(
        short or ref | ({"options": options} if options else {})
    )
    return not short


def _rules_for(draft: Draft, route: Manifest) -> list[list[Manifest]]:
    """Not one that leads to the canary Service alone, which goes on as the preview Service."""
    router = router_for_ref(route["kind"])
    return [
        rule
        for rule in backend_lists(route, router)
        if any(router.target(backend, draft.namespace) in _stable_names(draft) for backend in rule)
    ]


def _stable_names(draft: Draft) -> list[str]:
    return [draft.name, *([f"{draft.name}-primary"] if draft.primary else [])]


def _joined(rule: list[Manifest], draft: Draft, router: SplitsRoutes) -> list[Manifest]:
    """The stable and the canary backend become one, with the weight of both."""
    joined: dict[object, tuple[Manifest, int]] = {}
    for backend in rule:
        weight, identity = router.weight(backend, rule), object()
        if router.target(backend, draft.namespace) in (*_stable_names(draft), *draft.aliases):
            backend = router.retarget(backend, draft.name, "")
            identity = digest(backend | {"weight": 0})
        joined[identity] = backend, weight + joined.get(identity, (backend, 0))[1]
    if len(joined) == 1 and (only := next(iter(joined.values())))[1]:
        return [{name: value for name, value in only[0].items() if name != "weight"}]
    return [backend | {"weight": weight} for backend, weight in joined.values()]


def _in_short(draft: Draft, route: Manifest) -> Manifest | None:
    """For a route that is just what the built-in router would make."""
    spec, ports = route["spec"], [each.get("port") for each in draft.spec["ports"]]
    gateways = mappings(spec.get("parentRefs"))
    is_plain = (
        route["kind"] == "HTTPRoute"
        and route["metadata"].keys() <= {"name", "namespace", "labels"}
        and dig(route, "metadata", "labels", default={}).items() <= draft.labels.items()
        and route["metadata"]["name"] == draft.name
        and spec.keys() <= {"parentRefs", "hostnames", "rules"}
        and len(gateways) == 1
        and gateways[0].keys() <= _GATEWAY_FIELDS
    )
    for port in ports if is_plain else ():
        if spec["rules"] == [{"backendRefs": [{"name": draft.name, "port": port}]}]:
            short = {"gateway": gateways[0], "hosts": spec.get("hostnames")}
            return {k: v for k, v in (short | {"port": port != ports[0] and port}).items() if v}
    return None


def _options(draft: Draft, route: Manifest, inventory: Inventory) -> Manifest:
    """Each revision gets a DestinationRule of its own, in place of the service's."""
    rules = inventory.within(draft.namespace, DESTINATION_RULE)
    for source in rules if route["kind"] == "VirtualService" else ():
        host = {"destination": {"host": dig(source.value, "spec", "host")}}
        if router_for_ref(route["kind"]).target(
            host, draft.namespace
        ) == draft.name and not maker_of(source):
            labels_of(rule := source.read())
            rule.at("spec").take("host")
            for subset in rule.at("spec").each("subsets"):
                subset.pick("name", "labels")
            return rule.at("spec").pick("trafficPolicy")
    return {}


def _ingress_backends(source: SourceObject) -> Iterator[object]:
    return (each.get("name") for each in ingress.backends(source.value))
