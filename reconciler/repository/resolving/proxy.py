"""Chooses the ports that a service's proxy fronts and listens on, and leads its Services there.

The choice is part of a revision's hash, and users' policies name the numbers. It must not change.
"""

from collections.abc import Iterator, Mapping

from reconciler.core.errors import Invalid
from reconciler.core.objects import Manifest, dig
from reconciler.declarations.entry import Entry
from reconciler.repository.resolving.sidecars import (
    PROBES,
    checked_resources,
    port_beside,
    ports_in_use,
    take_port,
)
from reconciler.spec.proxy import (
    CONTAINER,
    METRICS_PORT,
    Proxy,
    ProxyListener,
    ProxySettings,
    pre_stop_sleep,
)
from reconciler.spec.resolved import containers, named_ports, server_port
from reconciler.spec.scalars import suggest
from reconciler.spec.schema import Location, fault
from reconciler.spec.service import Port, ServiceBody, ServiceDocument
from reconciler.workloads import READABLE

Faults = Iterator[tuple[Location, str]]

_METRICS = 29999

_PLAIN = {"http", "http2", "h2c", "grpc", "grpc-web", "ws", "web"}
_NOT_PLAIN = {"https", "tls", "ssl", "wss", "grpcs", "tcp", "metrics"}


def resolve_proxy(
    entry: Entry, workload: Entry, template: Manifest
) -> tuple[Proxy | None, tuple[Port, ...]]:
    """With the service's ports, of which those that it fronts now lead to it."""
    body = entry.model_as(ServiceDocument).spec
    if not (settings := body.proxy):
        return None, body.ports
    chosen = {
        port: server_port(port.target_port or port.port, template)
        for port in body.ports
        if port.protocol == "TCP" and _is_chosen(port, body, template)
    }
    fronted = sorted(set(filter(None, chosen.values())))
    resources, misshapen = checked_resources(settings.resources, "proxy")
    own = [*misshapen, *_port_faults(body, settings, chosen)]
    problems = [fault(entry.document, ("spec", *at), text) for at, text in own]
    kind = READABLE.get(workload.key.kind, READABLE["Deployment"])
    location = (*kind.template_path(workload.document.value), "spec")
    for at, text in _pod_faults(template["spec"], fronted):
        problems.append(fault(workload.document, (*location, *at), text))
    if problems:
        raise Invalid(*problems)

    targets = (server_port(port.target_port or port.port, template) for port in body.ports)
    taken = {*ports_in_use(template), *filter(None, targets)}
    listening = {server: port_beside(server, taken) for server in fronted}
    proxy = Proxy.model_construct(
        listeners=tuple(
            ProxyListener(port=port, server=server) for server, port in listening.items()
        ),
        metrics_port=take_port(_METRICS, taken),
        image=settings.image,
        resources=resources,
    )
    led = {
        port: port.model_copy(update={"target_port": listening[server]})
        for port, server in chosen.items()
        if server
    }
    return proxy, tuple(led.get(port, port) for port in body.ports)


def _is_chosen(port: Port, body: ServiceBody, template: Manifest) -> bool:
    """Unless it is listed, only on evidence, since the proxy would break any other protocol."""
    if body.proxy and body.proxy.ports:
        return port.name in body.proxy.ports or port.port in body.proxy.ports
    if port.app_protocol:
        return port.app_protocol.lower().removeprefix("kubernetes.io/") in _PLAIN
    server = server_port(port.target_port or port.port, template)
    names = (port.name, *(name for name, x in named_ports(template).items() if x == server))
    words = {word for name in names if name for word in name.split("-")}
    if (
        words & _NOT_PLAIN
        or {port.port, server} & {443, 8443}
        or server in _probed_by_tls(template)
    ):
        return False
    # A route of the user's own does not tell us its port, unless there is only one.
    routes = (each for each in body.routes if not each.ref or len(body.ports) == 1)
    is_routed = any(each.port_among(body.ports) == port for each in routes)
    return bool(words & _PLAIN) or port.port == 80 or is_routed


def _probed_by_tls(template: Manifest) -> set[int | None]:
    gets = (dig(x, probe, "httpGet") for x in containers(template) for probe in PROBES)
    return {server_port(get["port"], template) for get in gets if dig(get, "scheme") == "HTTPS"}


def _port_faults(
    body: ServiceBody, settings: ProxySettings, chosen: Mapping[Port, int | None]
) -> Faults:
    known = [each for port in body.ports for each in (port.name, port.port) if each]
    for index, wanted in enumerate(settings.ports or ()):
        if wanted not in known:
            advice = suggest(str(wanted), map(str, known))
            yield ("proxy", "ports", index), f"the service has no port {wanted}; {advice}"
        elif not any(wanted in (port.name, port.port) for port in chosen):
            yield ("proxy", "ports", index), f"the port {wanted} is not TCP; remove it"
    if not (chosen or settings.ports):
        advice = "give one `appProtocol: http`, or list it in `proxy: {ports: [...]}`"
        advice = advice if body.ports else "add one to spec.ports"
        yield ("proxy",), f"no port is known to speak HTTP or gRPC without TLS; {advice}"
    for port, server in chosen.items():
        if not server:
            at = ("ports", body.ports.index(port), "targetPort")
            yield at, f"no container has a port called {port.target_port!r}; declare it"
    if body.service.spec.get("clusterIP") == "None":
        advice = "its callers dial the pods' own ports, past the proxy; remove one of the two"
        yield ("proxy",), f"cannot go with a headless Service: {advice}"


def _pod_faults(spec: Manifest, fronted: list[int]) -> Faults:
    if spec.get("hostNetwork"):
        advice = "would open the proxy's ports on the node, past its firewall's rules"
        yield ("hostNetwork",), f"{advice}; remove this or `proxy`"
    if dig(spec, "os", "name") == "windows":
        yield ("os", "name"), "the proxy runs only on Linux; remove `proxy`"
    for kind in ("initContainers", "containers"):
        for index, container in enumerate(spec.get(kind, [])):
            if container["name"] == CONTAINER:
                yield (kind, index, "name"), "is the name of the proxy's container; choose another"
            for at, port in enumerate(container.get("ports", [])):
                if port.get("name") == METRICS_PORT:
                    advice = "is the name of a port of the proxy; choose another"
                    yield (kind, index, "ports", at, "name"), advice
    numbers = [{x["containerPort"] for x in each.get("ports", [])} for each in spec["containers"]]
    is_unclear = not set(fronted) <= set().union(*numbers)
    for index, container in enumerate(spec["containers"]):
        if pre_stop_sleep(container) is None and (is_unclear or numbers[index] & set(fronted)):
            advice = (
                "a container has one such hook, and `proxy` needs it to hold back SIGTERM; "
                "remove it, and let the server do that work on SIGTERM"
            )
            yield ("containers", index, "lifecycle", "preStop"), advice
