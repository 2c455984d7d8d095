"""What goes with a chart's workload once a service reads it: its Services and its autoscaler."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from pydantic import ValidationError

from reconciler.core import labels
from reconciler.core.errors import Invalid
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.declarations.entry import Entry
from reconciler.declarations.reference import scale_target
from reconciler.declarations.service import Declared
from reconciler.renderers.helm.output import release_of
from reconciler.spec.autoscaling import HPA
from reconciler.spec.schema import fault
from reconciler.spec.service import Port
from reconciler.workloads import WORKLOADS, template_of
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET, WORKERS

_DEPLOYMENT = ("apps", "Deployment")
_OF_GROUPS = (LEADER_WORKER_SET.group, LEADER_WORKER_SET.kind)
_PORT_FIELDS = ("name", "port", "targetPort", "protocol", "appProtocol")


def with_scaler_redirected(entry: Entry, services: Mapping[ObjectKey, Entry]) -> Entry:
    target = _scale_target(entry)
    if not (target and (service := services.get(target))):
        return entry
    value = entry.document.value
    rollout = {"apiVersion": labels.API_VERSION, "kind": "ServiceRollout", "name": service.key.name}
    spec = value["spec"] | {"scaleTargetRef": value["spec"]["scaleTargetRef"] | rollout}
    return replace(entry, document=replace(entry.document, value=value | {"spec": spec}))


def companions(index: Mapping[ObjectKey, Entry], withheld: Collection[ObjectKey]) -> set[ObjectKey]:
    """What must not be applied as a chart has it, since its Deployment is not. Even amid faults."""
    releases: dict[tuple[str, str], list[Entry]] = {}
    for entry in index.values():
        if release := release_of(entry):
            releases.setdefault(release, []).append(entry)
    return {
        entry.key
        for printed in releases.values()
        for workload in printed
        if workload.key[:2] in (_DEPLOYMENT, _OF_GROUPS) and workload.key in withheld
        for entry in printed
        if _leads_to(entry, workload) or _scale_target(entry) == workload.key
    }


def with_fronts(declared: Declared, printed: Collection[Entry]) -> Declared:
    """The chart's Services would select a new pod before its gates, so the service makes them."""
    service, workload = declared.service, declared.workload
    if declared.entry.key.group != labels.GROUP:
        return declared  # another format finds its Services itself
    _check_scalers(declared, printed)
    if service.runs_in_place:
        return declared  # its pods keep the chart's labels, and their peers must find them all
    selecting = [entry for entry in printed if _leads_to(entry, workload)]
    for other_service in selecting:
        if service.group and _reaches_workers(other_service, workload):
            message = (
                f"selects the workers of {workload.key} too, and a service leads only to leaders; "
                "turn it off in the chart's values"
            )
            raise Invalid(fault(other_service.document, ("spec", "selector"), message))
        if other := next(
            (x for x in printed if x is not workload and _leads_to(other_service, x)), None
        ):
            message = (
                f"selects the pods of both {workload.key} and {other.key}, "
                "so it cannot follow a rollout; turn it off in the chart's values"
            )
            raise Invalid(fault(other_service.document, ("spec", "selector"), message))
    if not selecting:
        return declared
    main = max(
        selecting, key=lambda x: (x.key.name == service.name, x.key.name == workload.key.name)
    )
    ports = _ports(main)
    joined = {
        ObjectKey.of(each): each for each in (*service.other_services, *map(_manifest, selecting))
    }
    service = service.but(other_services=tuple(joined.values()), ports=service.ports or ports)
    if not service.ports:
        message = f"{main.key} has none to take, so list them here"
        raise Invalid(fault(declared.entry.document, ("spec", "ports"), message))
    return replace(declared, service=service)


def _check_scalers(declared: Declared, printed: Collection[Entry]) -> None:
    autoscaling = declared.service.autoscaling
    for entry in printed:
        is_sized = _scale_target(entry) == declared.workload.key
        if is_sized and not (autoscaling and autoscaling.class_ == HPA):
            message = (
                f"the chart's {entry.key} sizes this workload; "
                "set `autoscaling: {class: hpa}`, or turn it off in the chart's values"
            )
            raise Invalid(fault(declared.entry.document, ("spec", "workloadRef"), message))


def _scale_target(entry: Entry) -> ObjectKey | None:
    return scale_target(entry.key, entry.document.value)


def _leads_to(other_service: Entry, workload: Entry) -> bool:
    kind = WORKLOADS.get(workload.key.kind)
    is_service = other_service.key[:3] == ("", "Service", workload.key.namespace)
    if not (is_service and kind and kind.group == workload.key.group):
        return False
    added = kind.added_labels(workload.document.value) | kind.leader_labels
    return _reaches(other_service, template_of(workload.document.value), added)


def _reaches_workers(other_service: Entry, workload: Entry) -> bool:
    kind, written = LEADER_WORKER_SET, workload.document.value
    workers = kind.other_templates(written)[WORKERS]
    return kind.size(written) > 1 and _reaches(other_service, workers, kind.added_labels(written))


def _reaches(other_service: Entry, template: Manifest, added: Mapping[str, str]) -> bool:
    """Pods that match but have none of its named ports, such as a worker's, get no requests."""
    selector = dig(other_service.document.value, "spec", "selector")
    if not (selector and isinstance(selector, dict)):
        return False
    found = {x: added.get(x) or dig(template, "metadata", "labels", x) for x in selector}
    if found != selector:
        return False
    containers = (
        *_items(template, "spec", "containers"),
        *_items(template, "spec", "initContainers"),
    )
    names = [port.get("name") for each in containers for port in _items(each, "ports")]
    targets = [
        port.get("targetPort") for port in _items(other_service.document.value, "spec", "ports")
    ]
    return not targets or any(not isinstance(each, str) or each in names for each in targets)


def _items(value: Manifest, *path: str) -> list[Manifest]:
    found = dig(value, *path)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _ports(other_service: Entry) -> tuple[Port, ...]:
    ports = _items(other_service.document.value, "spec", "ports")
    try:
        return tuple(Port.model_validate({k: port.get(k) for k in _PORT_FIELDS}) for port in ports)
    except ValidationError as error:
        field, *_ = error.errors()[0]["loc"] or ["targetPort"]
        message = f"one has an invalid {field}"
        raise Invalid(fault(other_service.document, ("spec", "ports"), message)) from None


def _manifest(other_service: Entry) -> Manifest:
    value: Manifest = other_service.document.value
    return value | {"spec": value["spec"] | {"ports": _items(value, "spec", "ports")}}
