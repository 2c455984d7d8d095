"""An Argo Rollout, canary or blue-green."""

from reconciler.core.objects import Manifest, dig
from reconciler.importing.argo_analysis import analysis_gate
from reconciler.importing.argo_routing import read_routing
from reconciler.importing.argo_steps import Steps
from reconciler.importing.cutover import kubectl
from reconciler.importing.draft import Draft, service_name
from reconciler.importing.fields import Fields, SourceObject
from reconciler.importing.inventory import (
    DEPLOYMENT,
    REPLICA_SET,
    SERVICE,
    Inventory,
    maker_of,
)
from reconciler.importing.referenced import from_referenced
from reconciler.importing.services import ARGO_HASH, take_service
from reconciler.importing.workload import (
    labels_of,
    read_deadline,
    read_pace,
    read_size,
    template_of,
)
from reconciler.spec.scalars import format_duration
from reconciler.workloads import IN_PLACE


def from_rollout(source: SourceObject, inventory: Inventory) -> Draft | None:
    rollout = source.read()
    if str(dig(source.value, "spec", "workloadRef", "kind")) in IN_PLACE:
        return _in_place(rollout, inventory)
    draft = Draft(rollout, service_name(source.key.name), scaled=("Rollout", source.key.name))
    draft.replaces.append(source.key)
    spec = rollout.at("spec")
    draft.labels = labels_of(rollout)
    draft.spec["template"] = _written_template(draft, spec, inventory)
    read_size(draft, spec)
    _adopt_stable(draft, inventory)
    return _with_stages(draft, spec, inventory)


def _in_place(rollout: Fields, inventory: Inventory) -> Draft | None:
    """Argo cannot run such a workload, so the pods are the workload's own."""
    spec, key = rollout.at("spec"), rollout.source.key
    workload = _referenced(spec, inventory)
    if workload.used or maker_of(workload) or not (draft := from_referenced(workload, inventory)):
        rollout.source.leave(f"is left out, as {workload.key} cannot become its service")
        return None
    draft.origin, draft.labels = rollout, labels_of(rollout)
    draft.replaces.append(key)
    read_deadline(draft, spec)
    return _with_stages(draft, spec, inventory)


def _with_stages(draft: Draft, spec: Fields, inventory: Inventory) -> Draft:
    spec.take_if("progressDeadlineAbort", True)
    spec.at("analysis")
    strategy = spec.at("strategy")
    if "blueGreen" in strategy:
        _blue_green(draft, strategy.at("blueGreen"), inventory)
    else:
        _canary(draft, strategy.at("canary"), inventory)
    return draft


def _written_template(draft: Draft, spec: Fields, inventory: Inventory) -> Manifest:
    if "workloadRef" not in spec:
        return template_of(spec)
    workload = _referenced(spec, inventory)
    draft.replaces.append(workload.key)
    workload.leave(f"gave its pod template to the Rollout {draft.origin.source.key.name}; drop it")
    return template_of(Fields(workload, (), workload.value).at("spec"))


def _referenced(spec: Fields, inventory: Inventory) -> SourceObject:
    spec.pick("selector", "template")  # Argo leaves an empty one beside a reference
    ref = spec.at("workloadRef")
    ref.pick("apiVersion", "scaleDown")
    kind, name = ref.text("kind") or "Deployment", ref.required("name")
    if not (workload := inventory.find((DEPLOYMENT[0], kind), spec.source.key.namespace, name)):
        raise ref.fault("name", f"the {kind} {name} has the pod template; import it as well")
    return workload


def _adopt_stable(draft: Draft, inventory: Inventory) -> None:
    rollout = draft.origin.source
    if not (stable := dig(rollout.value, "status", "stableRS")):
        draft.origin.remark(
            None,
            "has no status, so its running pods are not adopted; import it from the cluster, or "
            "add `adopt: {from: {kind: ReplicaSet, name: ...}}` with its stable ReplicaSet",
        )
        return
    draft.workload = ("ReplicaSet", f"{rollout.key.name}-{stable}")
    orphan = (f"rollout.{rollout.key.group}/{rollout.key.name}", "--cascade=orphan")
    draft.releases.append(kubectl("delete", draft.namespace, *orphan))
    running = inventory.find(REPLICA_SET, draft.namespace, draft.workload[1])
    if running:
        # It has what Argo adds to the written one, such as stableMetadata.
        running.leave()
        draft.spec["template"] = template_of(Fields(running, (), running.value).at("spec"))
        draft.pod_labels.pop(ARGO_HASH, None)
    if dig(rollout.value, "status", "currentPodHash", default=stable) != stable:
        which = "stable" if running else "new"
        advice = f"is in mid-rollout, and this is its {which} template; let it end and import again"
        draft.origin.remark(None, advice)


def _services(
    draft: Draft, strategy: Fields, main: str, preview: str, inventory: Inventory
) -> None:
    if (name := strategy.text(main)) and not draft.is_in_place:  # whose routes decide
        if service := inventory.find(SERVICE, draft.namespace, name):
            take_service(draft, service)
        else:
            strategy.remark(main, f"import the Service {name} as well, for its ports")
    if name := strategy.text(preview):
        draft.aliases.add(name)
        draft.spec["previewService"] = name
    marks = dig(strategy.value, main.replace("Service", "Metadata"), "labels")
    draft.stable_labels = marks if isinstance(marks, dict) else {}


def _blue_green(draft: Draft, strategy: Fields, inventory: Inventory) -> None:
    _services(draft, strategy, "activeService", "previewService", inventory)
    strategy.take_if("maxUnavailable", 0, "0", "0%")
    draft.policy["surge"] = "100%"
    pods = strategy.whole("previewReplicaCount")
    preview: Manifest = {"traffic": 0, "replicas": pods or "100%"}
    seconds = strategy.whole("autoPromotionSeconds")
    if not strategy.flag("autoPromotionEnabled", True):
        preview["approval"] = True
    elif seconds:
        preview["pause"] = format_duration(seconds)
    preview |= analysis_gate(draft, strategy.at("prePromotionAnalysis"), inventory)
    draft.stages = [preview, *[{"traffic": 0, "replicas": "100%"}] * bool(pods)]
    if gate := analysis_gate(draft, strategy.at("postPromotionAnalysis"), inventory):
        draft.stages.append({"traffic": 100} | gate)
        advice = "runs once the old pods are gone, so a rollback must start them again"
        strategy.remark("postPromotionAnalysis", advice)


def _canary(draft: Draft, canary: Fields, inventory: Inventory) -> None:
    _services(draft, canary, "stableService", "canaryService", inventory)
    read_pace(draft, canary)
    canary.take("dynamicStableScale")  # the stable revision always shrinks with its traffic
    routing = canary.at("trafficRouting")
    read_routing(draft, routing, inventory)
    steps = Steps(draft, inventory, routing.whole("maxTrafficWeight", 100) or 100)
    draft.stages = steps.as_stages(canary.each("steps"))
    background = canary.at("analysis")
    if background.whole("startingStep") > steps.before_traffic + 1:
        advice = "it starts with the first traffic; give its metrics an initialDelay"
        background.remark("startingStep", advice)
    gate = analysis_gate(draft, background, inventory)
    if "analysis" in gate:
        draft.policy["analysis"] = gate["analysis"]
    if "approval" in gate:
        draft.end_with_an_approval()
    if "stableService" in canary and any(stage["traffic"] for stage in draft.stages):
        advice = "callers that use no route now meet a revision that has traffic, by its pod count"
        canary.remark("stableService", advice)
