"""Renders one of a service's templates, and makes the variables that most of them read."""

from collections.abc import Iterator
from typing import Any

from reconciler.core import labels
from reconciler.core.names import is_variant, part_name, revision_name
from reconciler.core.objects import Manifest
from reconciler.render.revision import (
    Revision,
    selector,
    staying,
)
from reconciler.routers.base import H2C
from reconciler.spec.resolved import Service
from reconciler.spec.service import Port, Route
from reconciler.templating.engine import render
from reconciler.templating.files import built_in_templates


def rendered(owner: Service, template: str, of_revision: str, /, **names: Any) -> list[Manifest]:
    text = (built_in_templates() | owner.templates)[template]
    made = render(text, f"templates/{template}", {"service": service_names(owner), **names})
    for manifest in made:
        metadata = manifest["metadata"]
        metadata["namespace"] = owner.namespace
        own = metadata.get("labels", {})
        metadata["labels"] = owner.labels | own | selector(owner, of_revision)
        metadata |= staying(owner, metadata.get("annotations"))
    return made


def service_names(service: Service) -> Manifest:
    return {
        "name": service.name,
        "namespace": service.namespace,
        "strategy": service.policy.strategy,
        "activated": bool(service.autoscaling and service.autoscaling.uses_activator),
    }


def revision_names(
    service: Service, name: str, revision: Revision, replicas: int, role: str = ""
) -> Manifest:
    own = {labels.REVISION: name} if is_variant(name) else selector(service, name)
    return {
        "name": revision_name(service.name, part_name(name, role)),
        "hash": name,
        "replicas": replicas,
        "selector": own | {labels.ROLE: role} if role else own,
        "ports": list(_port_names(service, revision.ports)),
    }


def _port_names(service: Service, ports: tuple[Port, ...]) -> Iterator[Manifest]:
    """Some gateways speak HTTP/1.1 to a port that does not say otherwise, even for gRPC."""
    grpc = {port_of(each, service, ports) for each in service.routes if each.kind == "GRPCRoute"}
    for port in ports:
        names = port.model_dump(exclude_none=True)
        if port.port in grpc and port.protocol == "TCP":
            names.setdefault("appProtocol", H2C)
        yield names


def port_of(route: Route, service: Service, ports: tuple[Port, ...]) -> int | None:
    """The route's port in one revision, which may have numbered or named it otherwise."""
    wanted = route.port_among(service.ports)
    assert wanted, "checked with the document"
    matches = (
        [port for port in ports if wanted.name and port.name == wanted.name]
        or [port for port in ports if port.port == wanted.port]
        or ports[: wanted == service.ports[0]]
    )
    return matches[0].port if matches else None
