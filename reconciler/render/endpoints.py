"""EndpointSlices of our own, for pods that a Service's selector cannot keep in its endpoints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from reconciler.core import labels
from reconciler.core.names import is_variant, revision_name, suffixed
from reconciler.core.objects import Manifest, digest
from reconciler.core.ownership import MANAGED_BY
from reconciler.render import entrance
from reconciler.render.layout import Layout
from reconciler.routers.base import AddsCanaries
from reconciler.routers.common.abilities import built_in_router
from reconciler.spec.resolved import Service
from reconciler.spec.service import Port


@dataclass(frozen=True)
class Endpoint:
    """A pod that is ready, and has not been withdrawn."""

    name: str
    uid: str
    revision: str
    address: str
    node: str
    ports: Mapping[str, int]  # its containers', by name
    terminating: bool = False
    has_slice: bool = False


def endpoint_slices(
    service: Service, layout: Layout, pods: Sequence[Endpoint], *, is_routed: bool
) -> Iterator[Manifest]:
    """`is_routed` says that the routers follow the layout's weights."""
    if layout.proxying:
        return  # activators hold the requests that find no pod
    selected = entrance.selected(layout)
    for name, revision in layout.revisions.items():
        if is_variant(name) or not revision.ports:
            continue
        weight, own = layout.weights.get(name, 0), [x for x in pods if x.revision == name]
        if service.routes:
            ports = [(port, port) for port in revision.ports]
            for pod in _last_pod(own, weight, is_routed=is_routed):
                for of in {revision_name(service.name, name), *_primaries(service, layout, name)}:
                    yield _slice(service, of, pod, ports)
        if weight and selected not in ("", name):
            ports = list(entrance.counterparts(layout.revisions[selected].ports, revision.ports))
            yield from (_slice(service, service.name, x, ports) for x in own if not x.terminating)


def _primaries(service: Service, layout: Layout, revision: str) -> Iterator[str]:
    """The Services by which routers reach the revision, other than its own."""
    terms = (layout.weights, layout.stable, layout.candidate)
    for router in (built_in_router(service, route) for route in service.routes):
        if isinstance(router, AddsCanaries) and router.primary(*terms) == revision:
            yield router.primary_service(service.name)


def _last_pod(pods: list[Endpoint], weight: int, *, is_routed: bool) -> list[Endpoint]:
    """Evicted, it would leave its endpoints at once, and its share of the traffic would fail
    until the routers had new weights. So it stays in them, and serves through its `preStop`."""
    if staying := [pod for pod in pods if not pod.terminating]:
        is_needed = 0 < weight < 100 or (staying[0].has_slice and not (weight or is_routed))
        return staying if len(staying) == 1 and is_needed else []
    return [pod for pod in pods if pod.has_slice and (weight or not is_routed)]


def _slice(service: Service, of: str, pod: Endpoint, ports: list[tuple[Port, Port]]) -> Manifest:
    """Each of `ports` is one of the Service's, and the one of the pod's revision behind it."""
    reference = {"kind": "Pod", "name": pod.name, "uid": pod.uid}
    endpoint = {
        "addresses": [pod.address],
        "conditions": {"ready": True, "serving": True},
        "nodeName": pod.node,
        "targetRef": reference | {"namespace": service.namespace},
    }
    content = {
        "addressType": "IPv6" if ":" in pod.address else "IPv4",
        "endpoints": [endpoint],
        "ports": [
            front.model_dump(exclude_none=True, exclude={"target_port"}) | {"port": number}
            for front, back in ports
            if (number := _number(entrance.target(back), pod))
        ],
    }
    marks = {labels.SERVICE: service.name, "kubernetes.io/service-name": of}
    metadata = {
        "name": suffixed(of, digest(content)),
        "namespace": service.namespace,
        "labels": marks | MANAGED_BY,
        "ownerReferences": [
            reference | {"apiVersion": "v1"}
        ],  # it goes even if the controller is down
    }
    kind = {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice"}
    return kind | {"metadata": metadata} | content


def _number(target: int | str, pod: Endpoint) -> int | None:
    return pod.ports.get(target) if isinstance(target, str) else target
