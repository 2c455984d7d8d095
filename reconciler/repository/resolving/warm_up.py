"""Finds the ports of a service's warm-up, and refuses one that could not hold traffic back.

The ports are part of a revision's hash, so their choice must not change.
"""

from collections.abc import Iterator, Sequence

from reconciler.core.errors import Invalid
from reconciler.core.objects import Manifest, dig
from reconciler.declarations.entry import Entry
from reconciler.repository.resolving.sidecars import (
    checked_resources,
    port_beside,
    ports_in_use,
)
from reconciler.spec.proxy import Proxy
from reconciler.spec.resolved import containers, named_ports, server_port
from reconciler.spec.scalars import suggest
from reconciler.spec.schema import Location, fault
from reconciler.spec.service import ServiceBody, ServiceDocument
from reconciler.spec.start_time import WARM_UP
from reconciler.spec.warm_up import WarmUp

_UNREADY = "publishNotReadyAddresses"


def resolve_warm_up(
    entry: Entry,
    templates: Sequence[Manifest],
    proxy: Proxy | None,
    other_services: Sequence[Entry],
) -> WarmUp | None:
    """`templates` are those of the pods that take the service's requests."""
    body = entry.model_as(ServiceDocument).spec
    if not (settings := body.warm_up):
        return None
    resources, faults = checked_resources(settings.resources, "warmUp")
    faults += _conflicts(body, templates, other_services)
    ports = []
    for index, request in enumerate(settings.requests):
        try:
            ports.append(_shared_port(request.port, body, templates))
        except ValueError as error:
            faults.append((("warmUp", "requests", index, "port"), str(error)))
    if faults:
        raise Invalid(*(fault(entry.document, ("spec", *at), text) for at, text in faults))

    taken = set(ports)
    for template in templates:
        taken |= {*ports_in_use(template), *_targets(body, template).values()}
    if proxy:
        taken |= {proxy.metrics_port, *(each.port for each in proxy.listeners)}
    requests = zip(settings.requests, ports, strict=True)
    return WarmUp.model_construct(
        requests=tuple(each.model_copy(update={"port": port}) for each, port in requests),
        image=settings.image,
        resources=resources,
        ready_port=port_beside(ports[0], taken),
    )


def _targets(body: ServiceBody, template: Manifest) -> dict[int, int]:
    """The pod's port behind each of the service's TCP ports."""
    tcp = (each for each in body.ports if each.protocol == "TCP")
    return {x.port: at for x in tcp if (at := server_port(x.target_port or x.port, template))}


def _shared_port(wanted: int | str | None, body: ServiceBody, templates: Sequence[Manifest]) -> int:
    numbers = {_port(wanted, body, each) for each in templates}
    if len(numbers) != 1:
        raise ValueError("needs roles that serve, and the same number in each of them")
    return numbers.pop()


def _port(wanted: int | str | None, body: ServiceBody, template: Manifest) -> int:
    targets = _targets(body, template)
    if wanted is None:
        if not targets:
            raise ValueError("is required, as the service has no TCP port")
        return next(iter(targets.values()))
    if not (number := server_port(wanted, template)):
        advice = suggest(str(wanted), named_ports(template))
        raise ValueError(f"no container has a port called {wanted!r}; {advice}")
    if number in targets and number not in {*targets.values(), *ports_in_use(template)}:
        raise ValueError(f"is the Service's port; write the container's, {targets[number]}")
    return number


def _conflicts(
    body: ServiceBody, templates: Sequence[Manifest], other_services: Sequence[Entry]
) -> Iterator[tuple[Location, str]]:
    publishing = [str(x.key) for x in other_services if _publishes_unready(x.document.value)]
    if body.service.publish_not_ready_addresses:
        publishing.append("spec.service")
    for each in publishing:
        yield (
            ("warmUp",),
            f"{_UNREADY} of {each} sends requests to pods that are not warm; remove one",
        )
    if any(dig(each, "spec", "os", "name") == "windows" for each in templates):
        yield ("warmUp",), "runs only on Linux; remove it"
    if any(each["name"] == WARM_UP for template in templates for each in containers(template)):
        yield ("warmUp",), f"needs the name {WARM_UP} for its container; rename yours"


def _publishes_unready(service: Manifest) -> bool:
    return str(dig(service, "spec", _UNREADY)).lower() == "true"
