"""Reads the pool that a service's `inferencePool` names, with its endpoint picker."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.core import labels
from reconciler.core.errors import Invalid
from reconciler.core.objects import Manifest, dig, mappings
from reconciler.declarations.entry import Entry, Find
from reconciler.render.manifests import settled_layout, traffic_objects
from reconciler.render.pools import to_copy
from reconciler.routers import DEFAULT, router_name
from reconciler.routers.common.abilities import router_template
from reconciler.spec.inference_pool import (
    POOL_API_VERSION,
    POOL_FLAG,
    InferencePool,
    PoolRef,
    picker_keys,
    pool_arguments,
    pool_key,
    pools_named_by,
)
from reconciler.spec.pod_template import check_pod_template
from reconciler.spec.resolved import Service, server_port
from reconciler.spec.schema import Location, fault
from reconciler.spec.service import Port, ServiceDocument

Faults = Iterator[tuple[Location, str]]

_FIELD = ("spec", "inferencePool")
_PICKER = ("spec", "endpointPickerRef")


class ReadPool(NamedTuple):
    ref: PoolRef | None = None
    pool: InferencePool | None = None
    entries: tuple[Entry, ...] = ()


def read_pool(entry: Entry, template: Manifest, find: Find) -> ReadPool:
    body = entry.model_as(ServiceDocument).spec
    if not body.inference_pool:
        return ReadPool()
    key = pool_key(entry.key.namespace, body.inference_pool)
    if not (pool := find(key)):
        raise _invalid(entry, _FIELD, f"the repository has no {key} of {POOL_API_VERSION}; add it")
    targets, (service, deployment) = _target_ports(pool), _picker(pool, find)
    if not (port := next((x for x in body.ports if _target(x, template) in targets), None)):
        advice = f"add one to spec.ports with the targetPort {targets[0]}"
        raise _invalid(entry, _FIELD, f"no port of the service leads where the pool does; {advice}")
    written = deployment.document.value
    checked = written | {"spec": written["spec"] | {"template": _picker_template(deployment)}}
    return ReadPool(
        PoolRef(name=key.name, picker=service.key.name, port=port.port),
        to_copy(pool.document.value, service.document.value, checked),
        (pool, service, deployment),
    )


def check_pool(service: Service, entry: Entry) -> None:
    if service.pool and (
        faults := [*_in_the_rest(service)] or [*_in_routes(service, service.pool)]
    ):
        raise Invalid(*(fault(entry.document, ("spec", *at), text) for at, text in faults))


def _invalid(entry: Entry, location: Location, message: str) -> Invalid:
    return Invalid(fault(entry.document, location, message))


def _target(port: Port, template: Manifest) -> int | None:
    return server_port(port.target_port or port.port, template)


def _target_ports(pool: Entry) -> list[int]:
    ports = mappings(dig(pool.document.value, "spec", "targetPorts"))
    if not ports or any(type(each.get("number")) is not int for each in ports):
        raise _invalid(pool, ("spec", "targetPorts"), "must list ports, as in [{number: 8000}]")
    return [each["number"] for each in ports]


def _picker(pool: Entry, find: Find) -> tuple[Entry, Entry]:
    reference = dig(pool.document.value, *_PICKER)
    if not isinstance(name := dig(reference, "name"), str):
        raise _invalid(pool, _PICKER, "must name the Service of an endpoint picker")
    if reference.get("group") or reference.get("kind") not in (None, "Service"):
        raise _invalid(pool, _PICKER, "must be a Service, since each revision gets a copy of it")
    if type(dig(reference, "port", "number")) is not int:
        raise _invalid(pool, _PICKER, "needs a port, as in `port: {number: 9002}`")
    found = []
    for key in picker_keys(pool.key.namespace, name):
        if not (entry := find(key)):
            advice = "each revision gets a copy of the picker's Service and Deployment of this name"
            raise _invalid(pool, (*_PICKER, "name"), f"the repository has no {key}; {advice}")
        if not isinstance(entry.document.value.get("spec"), dict):
            raise _invalid(entry, ("spec",), "is required")
        found.append(entry)
    service, deployment = found
    if not mappings(dig(service.document.value, "spec", "ports")):
        raise _invalid(service, ("spec", "ports"), "is required")
    return service, deployment


def _picker_template(deployment: Entry) -> Manifest:
    at = ("spec", "template")
    template, faults = check_pod_template(dig(deployment.document.value, *at))
    if faults:
        raise Invalid(*(fault(deployment.document, at + place, text) for place, text in faults))
    if not any(pool_arguments(template)):
        advice = f"no container has the argument {POOL_FLAG}, which tells each copy its own pool"
        raise _invalid(deployment, (*at, "spec", "containers"), advice)
    if dig(template, "metadata", "labels", labels.SERVICE):
        advice = "would make the picker's pods those of a service; remove it"
        raise _invalid(deployment, (*at, "metadata", "labels", labels.SERVICE), advice)
    return template


def _in_routes(service: Service, pool: InferencePool) -> Faults:
    leading = {
        index: route
        for index, route in enumerate(service.routes)
        for port in [route.port_among(service.ports)]
        if route.ref or (port and _target(port, service.template) in pool.target_ports)
    }
    if not leading:
        yield ("inferencePool",), "needs a route to the pool's port: add one to spec.routes"
    for index, route in leading.items():
        kind = route.ref.kind if route.ref else route.kind or "HTTPRoute"
        if router_name(route) != DEFAULT or kind != "HTTPRoute":
            advice = "only an HTTPRoute of Gateway API can lead to an InferencePool"
            yield ("routes", index), f"would pass the endpoint picker by: {advice}"
        elif not route.ref and (name := router_template(route)) in service.templates:
            alone = service.but(routes=(route,))
            made = traffic_objects(alone, settled_layout(alone))
            if not any(pools_named_by(each, service.namespace) for each in made):
                advice = "give its backends `group` and `kind` as in the built-in template"
                yield ("routes", index), f"templates/{name} names no InferencePool; {advice}"


def _in_the_rest(service: Service) -> Faults:
    if service.runs_in_place:
        cause = "its pods would be replaced before the new revision's picker is known to work"
        yield ("inferencePool",), f"cannot go with a {service.kind.kind}: {cause}"
    if service.proxy:
        cause = "the pool leads past the proxy, to the server's own port"
        yield ("proxy",), f"cannot go with inferencePool: {cause}; remove one of the two"
    if "picker" in service.roles:
        yield (
            ("roles", "picker"),
            "would share its objects' names with the pool's picker; rename it",
        )
    if service.autoscaling and service.autoscaling.uses_activator:
        cause = "a pool leads only to pods, so no activator can hold its requests"
        yield ("autoscaling",), f"cannot use the activator with inferencePool: {cause}"
    for number, stage in enumerate(service.policy.stages, 1):
        where = f"stage {number} of the policy {service.policy_name}"
        if stage.mirror:
            cause = "gateways do not ask a picker where to send a mirrored request"
            yield ("inferencePool",), f"cannot go with the mirror in {where}: {cause}"
        if stage.experiment and any(each.weight for each in stage.experiment.templates):
            cause = "an experiment's pods get no pool"
            yield ("inferencePool",), f"cannot go with the experiment's weight in {where}: {cause}"
