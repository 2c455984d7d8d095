"""Which rules a Rollout's `trafficRouting` divides. All others lead to its stable pods."""

from collections.abc import Iterator

from reconciler.core.objects import Manifest, dig, mappings
from reconciler.importing.draft import Draft
from reconciler.importing.fields import Fields
from reconciler.importing.ingresses import read_argo_alb, read_argo_nginx
from reconciler.importing.inventory import (
    GRPC_ROUTE,
    HTTP_ROUTE,
    VIRTUAL_SERVICE,
    Inventory,
    Kind,
)
from reconciler.repository.assembling.references import parts_of

_GATEWAY_PLUGIN = "argoproj-labs/gatewayAPI"


def read_routing(draft: Draft, routing: Fields, inventory: Inventory) -> None:
    """Routes are found by their backends. This only misses those that were not given."""

    def expect(kind: Kind, holder: Fields, field: str) -> str:
        name = holder.text(field).removesuffix(f".{draft.namespace}")
        if name and not inventory.find(kind, draft.namespace, name):
            advice = f"import the {kind[1]} {name} as well; it must be in {draft.namespace}"
            holder.remark(field, f"{advice}. Without a route, traffic follows the pod counts")
        return name

    draft.has_router = bool(routing.value)
    for each in routing.each("managedRoutes"):
        each.take("name")
    istio = routing.at("istio")
    draft.canary_subset = str(dig(istio.take("destinationRule"), "canarySubsetName", default=""))
    for each in (istio.at("virtualService"), *istio.each("virtualServices")):
        listed = {"http": each.texts("routes")} | {
            x: [rule.pick("port", "sniHosts") for rule in each.each(f"{x}Routes")]
            for x in ("tls", "tcp")
        }
        draft.listed_rules[expect(VIRTUAL_SERVICE, each, "name")] = listed
    plugin = routing.at("plugins").at(_GATEWAY_PLUGIN)
    plugin.take_if("namespace", draft.namespace)
    for kind, field in ((HTTP_ROUTE, "httpRoute"), (GRPC_ROUTE, "grpcRoute")):
        expect(kind, plugin, field)
        for each in plugin.each(f"{field}s"):
            each.take("useHeaderRoutes")
            expect(kind, each, "name")
    read_argo_nginx(draft, routing.at("nginx"), inventory)
    read_argo_alb(draft, routing.at("alb"), inventory)


def is_divided(draft: Draft, route: Manifest, rule: Manifest, *, has_canary: bool) -> bool:
    """Whether Argo gave the new revision a share of this rule."""
    if route["kind"] != VIRTUAL_SERVICE[1]:
        return has_canary
    for protocol, listed in draft.listed_rules.get(route["metadata"]["name"], {}).items():
        rules = mappings(route["spec"].get(protocol))
        if any(rule is each for each in rules):
            if not listed:
                return has_canary or len(rules) == 1
            if protocol == "http":
                return rule.get("name") in listed
            return any(_matches(rule, each) for each in listed)
    return False


def _matches(rule: Manifest, wanted: Manifest) -> bool:
    matches = mappings(rule.get("match"))
    ports = [each.get("port") or 0 for each in matches] or [0]
    hosts = {host for each in matches for host in _texts(each.get("sniHosts"))}
    has_port = all(port == wanted.get("port", 0) for port in ports)
    return has_port and hosts == set(_texts(wanted.get("sniHosts")))


def _texts(value: object) -> Iterator[str]:
    return (each for _, each in parts_of(value) if isinstance(each, str))
