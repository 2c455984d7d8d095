"""Why running objects cannot be taken over yet. Each answer says what would clear the way."""

from collections.abc import Iterator, Sequence

from reconciler.adoption.record import label
from reconciler.adoption.workload import is_active, own_selector, selects
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.core.ownership import controller_of
from reconciler.routers import router_for_object
from reconciler.routers.base import AdoptsRoutes, SplitsRoutes
from reconciler.spec.images import image_name
from reconciler.spec.resolved import Service, containers
from reconciler.spec.scalars import suggest
from reconciler.spec.service import Port
from reconciler.workloads import WORKLOADS, template_of
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET, is_group

_USE_REF = "keep it as your own with `routes: [{{ref: {{kind: {0.kind}, name: {0.name}}}}}]`"


def in_ownership(live: Manifest, service: str, owner: str) -> Iterator[str]:
    key = ObjectKey.of(live)
    if (other := label(live, labels.OWNER)) not in ("", owner):
        yield f"{key} belongs to the owner {other}, and is never adopted"
    elif other and label(live, labels.SERVICE) not in ("", service):
        yield f"{key} belongs to the service {label(live, labels.SERVICE)}"
    if controller := controller_of(live):
        yield f"{key} is still controlled by {controller}; delete that with --cascade=orphan"
    if "deletionTimestamp" in live["metadata"]:
        yield f"{key} is being deleted"


def in_a_missing_source(service: Service, workloads: Sequence[Manifest]) -> Iterator[str]:
    """Any workload that is not ours may be the one that was meant. A new cluster has none."""
    assert service.adopt
    is_read = service.workload is not None and service.adopt.kind == service.kind.kind
    unsized = ("Deployment", *([service.adopt.kind] if is_read else []))
    theirs = [
        each
        for each in workloads
        if not label(each, labels.OWNER)
        and not controller_of(each).startswith(("Deployment ", "ExperimentRun "))
        and (each["kind"] in unsized or dig(each, "spec", "replicas"))
    ]
    if is_read or (service.adopt.kind, service.adopt.name) == ("Deployment", service.name):
        # `adopt: true` names nothing that could be misspelt, so only a lookalike is in doubt.
        ours = _image_names(service.template)
        theirs = [each for each in theirs if ours & _image_names(template_of(each))]
    if theirs:
        names = sorted(f"{each['kind']} {each['metadata']['name']}" for each in theirs)
        wanted = f"{service.adopt.kind} {service.adopt.name}"
        yield (
            f"there is no {wanted} to adopt; {suggest(wanted, names)} "
            "(name it in `adopt.from`, or remove `adopt` to deploy anew)"
        )


def _image_names(template: Manifest) -> set[str]:
    return {image_name(each.get("image", "")) for each in template["spec"]["containers"]}


def in_workload(workload: Manifest, pods: Sequence[Manifest]) -> Iterator[str]:
    key, status = ObjectKey.of(workload), workload.get("status", {})
    if any(name.startswith(f"{labels.GROUP}/") for name in own_selector(workload)):
        yield f"{key} was made by a reconciler; give its objects the label {labels.OWNER} instead"
    if is_group(workload):
        yield from (f"{key}: {at[-1]} {text}" for at, text in LEADER_WORKER_SET.faults(workload))
    is_whole = WORKLOADS[key.kind].pod_count(workload) == sum(map(is_active, pods))
    generation = workload["metadata"]["generation"]
    # Early releases of LeaderWorkerSet do not report the generation.
    is_read = status.get("observedGeneration", generation * ("conditions" in status)) >= generation
    if not (is_read and is_whole) or WORKLOADS[key.kind].is_updating(workload):
        yield f"{key} is in the middle of an update"


def in_default_size(workload: Manifest) -> Iterator[str]:
    if workload["spec"].get("replicas", 0) > 1:
        yield f"{ObjectKey.of(workload)} would shrink to one pod; set `replicas` or `autoscaling`"


def in_autoscalers(workload: Manifest, autoscalers: Sequence[Manifest]) -> Iterator[str]:
    key = ObjectKey.of(workload)
    for each in autoscalers:
        target = each["spec"]["scaleTargetRef"]
        if (target["kind"], target["name"]) == (key.kind, key.name):
            yield (
                f"{ObjectKey.of(each)} still sizes {key}; delete it, "
                "or point it at the ServiceRollout and set `autoscaling: {class: hpa}`"
            )


def in_service(
    live: Manifest, desired: Manifest, workload: Manifest, selected: Sequence[Manifest]
) -> Iterator[str]:
    """`selected` are the pods that `live` selects."""
    key = ObjectKey.of(live)
    if not selects(live, workload):
        yield f"{key} does not select the pods of {ObjectKey.of(workload)}; check `adopt.from`"
    owns = WORKLOADS[workload["kind"]].owns
    others = (controller_of(x) for x in selected if is_active(x) and not owns(workload, x))
    if (other := min(others, default=None)) is not None:
        yield f"{key} also selects pods of {other or 'no workload'}, which would lose its traffic"
    is_headless = dig(live, "spec", "clusterIP") == "None"
    if is_headless != (dig(desired, "spec", "clusterIP") == "None"):
        verb = "set" if is_headless else "remove"
        yield f"{key} could not keep its address; {verb} `service: {{clusterIP: None}}`"


def in_ports(running: Sequence[Port], service: Service, *, same_pods: bool) -> Iterator[str]:
    """A new revision may listen elsewhere. The pods that run now cannot."""
    wanted = {(port.port, port.protocol): port for port in service.ports}
    for port in running:
        where = f"the port {port.port} of Service {service.key}"
        if not (ours := wanted.get((port.port, port.protocol))):
            yield f"{where} would be lost; add it to spec.ports"
        elif same_pods and _target(ours, service) != _target(port, service):
            yield f"{where} leads to {port.target_port}; make that its targetPort in spec.ports"


def _target(port: Port, service: Service) -> object:
    declared = (each for x in containers(service.template) for each in x.get("ports", []))
    numbers = {each["name"]: each["containerPort"] for each in declared if "name" in each}
    return numbers.get(port.target_port, port.target_port or port.port)


def in_route(live: Manifest, desired: Manifest, its_services: set[str]) -> Iterator[str]:
    """`its_services` are the names of those that select the workload's pods."""
    key, router = ObjectKey.of(live), router_for_object(live)
    if key.kind in router.kinds and isinstance(router, AdoptsRoutes):
        if lost := next(router.losses(live, desired, its_services), ""):
            yield f"{key} would lose {lost}; {_USE_REF.format(key)}"
    elif key.kind in router.kinds and isinstance(router, SplitsRoutes):
        yield f"{key} is not taken over; {_USE_REF.format(key)}"
    else:
        yield f"{key} is in the way, and of a kind that is not taken over; rename or delete it"
