"""Which Kubernetes Service becomes a service's own, what it brings, and which others go with it."""

from collections.abc import Iterator, Sequence

from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, dig, mappings
from reconciler.importing.draft import Draft, service_name
from reconciler.importing.fields import Fields, SourceObject
from reconciler.importing.inventory import SERVICE, Inventory, maker_of
from reconciler.importing.routes import callers_of
from reconciler.importing.tidy import SET_BY_A_SERVER, tidy_object, without_marks
from reconciler.spec.exposure import Exposure
from reconciler.workloads.leader_worker_set import (
    GROUP,
    LEADER_WORKER_SET,
    is_group,
    is_part_of_a_set,
)

ARGO_HASH = "rollouts-pod-template-hash"

_PORT_FIELDS = ("name", "port", "targetPort", "protocol", "appProtocol", "nodePort")
_EXPOSURE_FIELDS = [field.alias or name for name, field in Exposure.model_fields.items()]


def selects(service: SourceObject, pod_labels: object) -> bool:
    selector = dig(service.value, "spec", "selector")
    wanted = selector.items() if isinstance(selector, dict) else ()
    pairs = [(name, value) for name, value in wanted if name != ARGO_HASH]
    return bool(pairs) and all(dig(pod_labels, name) == value for name, value in pairs)


def worker_labels(workload: Manifest) -> Manifest:
    """Of a LeaderWorkerSet. Empty if its groups are only leaders."""
    group = dig(workload, "spec", GROUP)
    written = dig(group, "workerTemplate", "metadata", "labels", default={})
    if dig(group, "size", default=1) == 1 or not isinstance(written, dict):
        return {}
    return written | LEADER_WORKER_SET.added_labels(workload)


def find_services(drafts: Sequence[Draft], inventory: Inventory) -> None:
    """Of one namespace. One that selects other pods as well is not taken, or they would lose it."""
    namespace = drafts[0].namespace
    pods: dict[Draft | ObjectKey, object] = dict(_other_pods(drafts, inventory))
    pods |= {draft: draft.pod_labels | draft.stable_labels for draft in drafts}
    previews = {draft.spec.get("previewService") for draft in drafts}
    own: dict[Draft, list[SourceObject]] = {draft: [] for draft in drafts}
    for each in inventory.within(namespace, SERVICE):
        if each.used or maker_of(each) or each.key.name in previews:
            continue
        selected = [owner for owner, marks in pods.items() if selects(each, marks)]
        ours = [x for x in drafts if x in selected or selects(each, x.pod_labels)]
        if not (ours := ours or [x for x in drafts if _governs(each, x)]):
            continue
        obstacle = _obstacle(each, ours[0], selected, drafts)
        if ours[0].is_in_place and not _is_routed(each, inventory):
            inventory.keep(each)  # it goes on working, as the pods keep their labels
            ours[0].kept.append(each.key)
        elif obstacle:
            dig(inventory.keep(each), "spec", "selector", default={}).pop(ARGO_HASH, None)
            ours[0].kept.append(each.key)
            each.leave(f"{obstacle}, so it is kept as it is, and meets a revision before its gates")
        else:
            own[ours[0]].append(each)
    for draft, services in own.items():
        _share_out(draft, services, inventory)


def _other_pods(
    drafts: Sequence[Draft], inventory: Inventory
) -> Iterator[tuple[ObjectKey, object]]:
    replaced = {key for draft in drafts for key in draft.replaces}
    replaced |= {ObjectKey.of(draft.read) for draft in drafts if draft.read}
    for source in inventory.in_namespace(drafts[0].namespace):
        key, is_part = source.key, source.key.kind in ("Pod", "ReplicaSet")
        is_part |= is_part_of_a_set(source.value)
        if is_group(source.value):
            yield key, worker_labels(source.value)
        if not (
            key in replaced or key.kind == "Job" or (is_part and (source.used or maker_of(source)))
        ):
            pod = source.value if key.kind == "Pod" else dig(source.value, "spec", "template")
            if marks := dig(pod, "metadata", "labels"):
                yield key, marks


def _governs(service: SourceObject, draft: Draft) -> bool:
    """It gives the pods their DNS names."""
    name = draft.read["metadata"]["name"] if draft.read and is_group(draft.read) else None
    return bool(service.key.name == dig(draft.read, "spec", "serviceName", default=name))


def _is_routed(service: SourceObject, inventory: Inventory) -> bool:
    callers = callers_of(service.key.name, service.key.namespace, inventory)
    return any(key.kind != "Ingress" for key in callers)


def _obstacle(
    service: SourceObject, draft: Draft, selected: list[Draft | ObjectKey], drafts: Sequence[Draft]
) -> str:
    spec = dig(service.value, "spec")
    if any(_governs(service, each) for each in drafts):
        return "gives the pods their DNS names"
    if other := next((each for each in selected if each is not draft), None):
        key = other.origin.source.key if isinstance(other, Draft) else other
        return f"selects the {'workers' if key in draft.replaces else 'pods'} of {key} too"
    if not selected:
        return "selected no stable pod"
    if not mappings(spec.get("ports")):
        return "has no ports"
    if spec.get("publishNotReadyAddresses") and (draft.read or service.key.name != draft.name):
        return "is for the pods to find each other"
    if draft.is_in_place and spec.get("internalTrafficPolicy") == "Local":
        return "keeps each request on its node, which a split between revisions cannot"
    return ""


def _share_out(draft: Draft, services: list[SourceObject], inventory: Inventory) -> None:
    """One Service becomes the service's own, and the others follow its gates."""
    preview = inventory.find(SERVICE, draft.namespace, draft.spec.get("previewService", ""))
    if services and "ports" not in draft.spec:
        services.sort(key=lambda each: _rank(each, draft, inventory))
        take_service(draft, services.pop(0))
    elif "ports" not in draft.spec and not draft.read:
        if inventory.find(SERVICE, draft.namespace, draft.name):
            draft.name = service_name(f"{draft.name[:58]}-pods")
            advice = f"is imported as {draft.name}, since the Service of its name is not its alone"
            draft.origin.remark(None, advice)
        if preview:
            ports = Fields(preview, (), preview.value).at("spec").each("ports")
            draft.spec["ports"] = [
                {k: v for k, v in _port(x).items() if k != "nodePort"} for x in ports
            ]
    if not draft.spec.get("ports") and (name := draft.spec.pop("previewService", "")):
        draft.origin.remark(None, f"once there are ports, make {name} the `previewService`")
    elif preview and not preview.used:
        services += _take_preview(draft, preview, inventory)
    for each in services:
        inventory.keep(each)["spec"]["selector"] = {labels.SERVICE: draft.name}
        draft.kept.append(each.key)
        draft.spec.setdefault("otherServices", []).append(each.key.name)


def _rank(service: SourceObject, draft: Draft, inventory: Inventory) -> tuple[object, ...]:
    name, spec = service.key.name, service.value["spec"]
    called = {key.kind for key in callers_of(name, draft.namespace, inventory)}
    is_for_metrics = all("metrics" in f"{name} {each.get('name')}" for each in spec["ports"])
    return (
        not called - {"Ingress"},
        name != draft.name,
        not called,
        is_for_metrics,
        spec.get("clusterIP") == "None",
        len(name),
        name,
    )


def take_service(draft: Draft, source: SourceObject) -> None:
    draft.name = source.key.name
    service = source.read()
    spec, metadata = service.at("spec"), service.at("metadata")
    meant = tidy_object(source.value).get("spec") or {}
    spec.pick("selector", *(spec.value.keys() - meant.keys()))
    if meant.get("clusterIP", "None") != "None":
        spec.leave("clusterIP", "an adopted Service keeps its address, and a new one is given one")
        del meant["clusterIP"]
    exposure = spec.pick(*(meant.keys() & _EXPOSURE_FIELDS))
    draft.spec["ports"] = [_port(each) for each in spec.each("ports")]
    metadata.pick("name", "namespace", *SET_BY_A_SERVER)
    draft.labels = without_marks(metadata.mapping("labels")) | draft.labels
    if annotations := without_marks(metadata.mapping("annotations")):
        exposure["annotations"] = annotations
    if exposure:
        draft.spec["service"] = exposure


def _take_preview(draft: Draft, source: SourceObject, inventory: Inventory) -> list[SourceObject]:
    """It has the service's ports. Its document is needed only for what else it has."""
    meant = tidy_object(source.value)
    spec = Fields(source, (), source.value).at("spec")
    numbers = [each.get("port") for each in draft.spec["ports"]]
    for port in spec.each("ports"):
        if port.value.get("port") not in numbers:
            port.remark("port", f"a preview Service has the ports of {draft.name}")
    source.leave()
    has_more = meant["metadata"].keys() - {"name", "namespace"}
    if not (spec.value and (has_more or meant["spec"].keys() - {"selector", "ports"})):
        return []
    kept = inventory.keep(source)["spec"]
    shared = [each for each in mappings(kept.get("ports")) if each.get("port") in numbers]
    kept["ports"] = shared or [{"port": numbers[0]}]
    return [source]


def _port(port: Fields) -> Manifest:
    found = port.pick(*_PORT_FIELDS)
    usual = {"protocol": "TCP", "targetPort": found.get("port")}
    return {
        name: found[name] for name in _PORT_FIELDS if found.get(name) not in (None, usual.get(name))
    }
