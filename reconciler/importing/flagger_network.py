"""The Services and the route that Flagger makes from a Canary's `service`."""

from reconciler.core.objects import Manifest, ObjectKey
from reconciler.importing.draft import Draft, service_name
from reconciler.importing.fields import Fields
from reconciler.importing.inventory import HTTP_ROUTE, SERVICE, Inventory, maker_of
from reconciler.importing.routes import add_route
from reconciler.importing.tidy import tidy_object

_MESH_PORTS = ("istio-proxy", "envoy")  # containers whose ports Flagger does not discover
_PATH_TYPES = {"prefix": "PathPrefix", "exact": "Exact", "regex": "RegularExpression"}


def provider_of(draft: Draft, spec: Fields, inventory: Inventory) -> str:
    """Without `provider` it is a flag of Flagger's controller, which leaves traces."""
    if written := spec.text("provider"):
        return written.removeprefix("smi:").partition(":")[0]
    service = spec.at("service")
    if "gatewayRefs" in service or inventory.find(HTTP_ROUTE, draft.namespace, draft.name):
        return "gatewayapi"
    if "ingressRef" in spec:
        return "nginx"
    if not ("gateways" in service or "trafficPolicy" in service):
        spec.remark(None, "names no provider, so Istio is assumed; if that is wrong, add one")
    return "istio"


def read_service(
    draft: Draft, service: Fields, provider: str, target: str, inventory: Inventory
) -> None:
    draft.name = service.text("name") or service_name(target)
    if not (number := service.whole("port")):
        raise service.fault("port", "is required")
    port = {"name": service.text("portName") or "http", "port": number}
    port |= service.pick("targetPort", "appProtocol")
    draft.spec["ports"] = [port, *(_discovered(draft, port) * service.flag("portDiscovery"))]
    draft.spec["previewService"] = f"{draft.name}-canary"
    apex = service.at("apex")
    draft.labels |= apex.mapping("labels")
    exposure = service.pick("trafficDistribution")
    if service.flag("headless"):
        exposure["clusterIP"] = "None"
    if annotations := apex.mapping("annotations"):
        exposure["annotations"] = annotations
    if exposure:
        draft.spec["service"] = exposure
    for name in (draft.name, f"{draft.name}-canary", f"{draft.name}-primary"):
        if written := inventory.find(SERVICE, draft.namespace, name):
            written.leave("" if written.is_export else "is replaced by the Canary's `service`")
    if provider == "istio":
        route = _virtual_service(draft, service)
    elif provider == "gatewayapi":
        route = _http_route(draft, service, number)
    else:
        if provider != "kubernetes" and not draft.ingress_router:
            advice = f"we have no router for {provider}, so traffic follows the pod counts"
            draft.origin.remark(None, f"{advice}; for exact weights, add a route or a router")
        return
    if flaggers := inventory.sources.get(ObjectKey.of(route)):
        flaggers.leave("" if maker_of(flaggers) else "is replaced by the Canary's `service`")
    draft.is_split = True
    if add_route(draft, route, service.pick("trafficPolicy")):
        draft.made.append(route)


def _discovered(draft: Draft, main: Manifest) -> list[Manifest]:
    found = []
    for container in draft.spec["template"]["spec"]["containers"]:
        for index, port in enumerate(container.get("ports", [])):
            names = (port["containerPort"], port.get("name"))
            is_main = main.get("targetPort", main["port"]) in names or names[0] == main["port"]
            if not is_main and container["name"] not in _MESH_PORTS:
                name = port.get("name") or f"tcp-{container['name']}-{index}"
                found.append({"name": name, "port": port["containerPort"]})
    return found


def _virtual_service(draft: Draft, service: Fields) -> Manifest:
    hosts, gateways = service.texts("hosts"), service.texts("gateways")
    if "*" not in hosts and draft.name not in hosts:
        hosts.append(draft.name)
    destination: Manifest = {"host": draft.name}
    if len(draft.spec["ports"]) > 1:
        destination["port"] = {"number": draft.spec["ports"][0]["port"]}
    rule = service.pick("match", "rewrite", "timeout", "retries", "corsPolicy", "headers")
    spec: Manifest = {"hosts": hosts, "gateways": gateways or ["mesh"]}
    if service.flag("delegation"):
        spec = {}
    spec["http"] = [rule | {"route": [{"destination": destination}]}]
    return draft.document("networking.istio.io/v1", "VirtualService", spec)


def _http_route(draft: Draft, service: Fields, port: int) -> Manifest:
    rule: Manifest = {}
    if matches := [_match(each) for each in service.each("match")]:
        rule["matches"] = matches
    if timeout := service.text("timeout"):
        rule["timeouts"] = {"request": timeout}
    spec = {"parentRefs": service.take("gatewayRefs"), "hostnames": service.texts("hosts")}
    spec["rules"] = [rule | {"backendRefs": [{"name": draft.name, "port": port}]}]
    for name in ("rewrite", "headers", "mirror", "corsPolicy"):
        if name in service:
            service.leave(name, f"write it as a filter of an HTTPRoute {draft.name} of your own")
    spec = {name: value for name, value in spec.items() if value}
    return tidy_object(draft.document("gateway.networking.k8s.io/v1", "HTTPRoute", spec))


def _match(match: Fields) -> Manifest:
    found: Manifest = {}
    for word, value in match.at("uri").pick(*_PATH_TYPES).items():
        found["path"] = {"type": _PATH_TYPES[word], "value": value}
    if method := match.at("method").text("exact"):
        found["method"] = method
    for field in ("headers", "queryParams"):
        for name in (entries := match.at(field)).value:
            for word, value in entries.at(name).pick("exact", "regex").items():
                entry = {"type": _PATH_TYPES[word], "name": name, "value": value}
                found.setdefault(field, []).append(entry)
    return found
