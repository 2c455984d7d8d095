"""A Flagger Canary, with the Deployment or DaemonSet that it targets."""

from reconciler.core.objects import Manifest, dig
from reconciler.importing.cutover import kubectl
from reconciler.importing.draft import Draft
from reconciler.importing.fields import Fields, SourceObject
from reconciler.importing.flagger_checks import Checks
from reconciler.importing.flagger_network import provider_of, read_service
from reconciler.importing.ingresses import expect_ingress
from reconciler.importing.inventory import DEPLOYMENT, HPA, SCALED_OBJECT, Inventory
from reconciler.importing.matches import header_match
from reconciler.importing.referenced import from_referenced, is_readable
from reconciler.importing.workload import from_deployment, labels_of, read_deadline, template_of
from reconciler.routers.ingress_nginx import IngressNginx
from reconciler.spec.revision import config_references

_PRIMARY = "-primary"
_SELECTOR_LABELS = ("app", "name", "app.kubernetes.io/name")  # it marks the first that is there
_ON_NO_NODE = "flagger.app/scale-to-zero"  # the node selector that stops a DaemonSet
_ITERATIONS_WITHOUT_A_ROUTER = 10  # Flagger's


def from_canary(source: SourceObject, inventory: Inventory) -> Draft | None:
    canary = source.read()
    spec = canary.at("spec")
    ref = spec.at("targetRef")
    ref.take("apiVersion")
    kind, name = ref.text("kind") or "Deployment", ref.required("name")
    if kind not in ("Deployment", "DaemonSet"):
        source.leave(f"is left out: it targets a {kind}, and not a Deployment or a DaemonSet")
        return None
    if not (target := inventory.find((DEPLOYMENT[0], kind), source.key.namespace, name)):
        raise ref.fault("name", f"the {kind} {name} has the pod template; import it as well")
    draft = from_deployment(target) if kind == "Deployment" else _daemon_set(target, inventory)
    if not draft:
        source.leave(f"is left out, as {target.key} cannot become its service")
        return None
    draft.origin = canary
    draft.labels = labels_of(canary) | draft.labels
    read_deadline(draft, spec)
    spec.take_if("suspend", False)
    spec.take_if("revertOnDeletion", False)
    _adopt_primary(draft, target, inventory)
    provider = provider_of(draft, spec, inventory)
    if provider == "nginx" and "ingressRef" in spec:
        ingress = spec.at("ingressRef")
        ingress.pick("apiVersion", "kind")
        draft.ingress_router, own = IngressNginx.name, ingress.required("name")
        expect_ingress(draft, ingress, own, own, inventory)
    read_service(draft, spec.at("service"), provider, name, inventory)
    orphan = (f"canary.{source.key.group}/{source.key.name}", "--cascade=orphan")
    # The canary Service selects no pod of the primary, so it is made again and not adopted.
    in_the_way = (f"service/{draft.name}-canary", *_scaler_copy(draft, spec, inventory))
    in_the_way += (f"daemonset/{name}",) if draft.read else ()  # which Flagger keeps on no node
    draft.releases += (kubectl("delete", draft.namespace, *x) for x in (orphan, in_the_way))
    field = "canaryAnalysis" if "canaryAnalysis" in spec else "analysis"
    if spec.flag("skipAnalysis"):
        spec.leave(field, "is left out, as skipAnalysis turns it off")
    elif field in spec:
        _read_analysis(draft, spec, spec.at(field), provider, inventory)
    return draft


def _daemon_set(target: SourceObject, inventory: Inventory) -> Draft | None:
    """Its pods run in Flagger's copy, whose name and selector cannot change while they do."""
    is_sound = is_readable(target, inventory, "so it stays with Flagger")
    target.leave()
    if not (is_sound and (draft := from_referenced(target, inventory)) and draft.read):
        return None
    spec, key = draft.read["spec"], target.key._replace(name=target.key.name + _PRIMARY)
    selector = dig(spec, "selector", "matchLabels", default={})
    if not (label := next((each for each in _SELECTOR_LABELS if each in selector), None)):
        del inventory.kept[target.key]
        target.leave(f"stays with Flagger, as it selects by none of {', '.join(_SELECTOR_LABELS)}")
        return None
    spec["selector"] = {"matchLabels": {label: f"{selector[label]}{_PRIMARY}"}}
    draft.pod_labels.update(spec["selector"]["matchLabels"])
    pod = spec["template"]["spec"]
    if dig(pod, "nodeSelector", default={}).pop(_ON_NO_NODE, None) and not pod["nodeSelector"]:
        del pod["nodeSelector"]
    draft.read["metadata"]["name"] = key.name
    inventory.kept[key], draft.kept = inventory.kept.pop(target.key), [key]
    draft.replaces.append(target.key)
    target.leave(f"is imported as {key.name}, which runs its pods; edit that from now on")
    return draft


def _adopt_primary(draft: Draft, target: SourceObject, inventory: Inventory) -> None:
    """Adoption overlooks what Flagger adds to the primary's copy of the template."""
    draft.workload = (target.key.kind, target.key.name + _PRIMARY)
    draft.primary = draft.workload[1]
    draft.replaces.append(target.key._replace(name=draft.primary))
    label = next((each for each in _SELECTOR_LABELS if each in draft.pod_labels), None)
    if label and not draft.read:
        draft.stable_labels = {label: draft.pod_labels[label] + _PRIMARY}
    is_settled = dig(draft.origin.value, "status", "phase") in (None, "Initialized", "Succeeded")
    if primary := inventory.find(target.key[:2], draft.namespace, draft.primary):
        primary.leave()
        running = Fields(primary, (), primary.value).at("spec")
        if not is_settled:
            draft.spec["template"] = _as_written(template_of(running), draft.pod_labels)
        if draft.read:
            draft.read["spec"]["template"] = draft.spec["template"]
        else:
            draft.spec["replicas"] = running.whole("replicas", 1)
    elif not (draft.read or draft.spec["replicas"]):
        draft.spec["replicas"] = 1
        draft.origin.remark(None, f"Flagger keeps {target.key.name} at 0; set `replicas` yourself")
    if not is_settled:
        which = "the running one" if primary else "the new one"
        advice = f"has not promoted its last change, and the pod template here is {which}"
        draft.origin.remark(None, f"{advice}; check it, and its ConfigMaps")


def _as_written(template: Manifest, written_labels: Manifest) -> Manifest:
    labels = dig(template, "metadata", "labels", default={})
    labels |= {k: v for k, v in written_labels.items() if labels.get(k) == v + _PRIMARY}
    dig(template, "metadata", "annotations", default={}).pop("flagger-id", None)
    for _, holder, field in config_references(template):
        holder[field] = holder[field].removesuffix(_PRIMARY)
    return template


def _scaler_copy(draft: Draft, spec: Fields, inventory: Inventory) -> list[str]:
    """The original goes on. Flagger's copy of it would fight us over the primary."""
    ref = spec.at("autoscalerRef")
    ref.take("apiVersion")
    kind = SCALED_OBJECT if ref.text("kind") == SCALED_OBJECT[1] else HPA
    if (name := ref.text("name")) and not inventory.find(kind, draft.namespace, name):
        ref.remark("name", f"import the {kind[1]} {name} as well, or the size is fixed")
    if copy := inventory.find(kind, draft.namespace, name + _PRIMARY):
        copy.leave()
    return [f"{kind[1].lower()}/{name}{_PRIMARY}"] if name else []


def _read_analysis(
    draft: Draft, spec: Fields, analysis: Fields, provider: str, inventory: Inventory
) -> None:
    if draft.policy.get("strategy") == "recreate":
        del draft.policy["strategy"]  # it was for the primary, and never for the canary
    checks = Checks(draft, spec, analysis, provider, inventory)
    usual = _ITERATIONS_WITHOUT_A_ROUTER * (provider == "kubernetes")
    iterations = analysis.whole("iterations", usual)
    percent = analysis.whole("mirrorWeight") or 100
    mirror = {"mirror": f"{percent}%"} if analysis.flag("mirror") else {}
    if iterations:
        draft.policy = {k: v for k, v in draft.policy.items() if k != "strategy"} | {
            "surge": "100%"
        }
        levels = [{"traffic": 0, "replicas": "100%"} | mirror | _match(draft, analysis)]
    else:
        levels = [{"traffic": each} for each in _weights(analysis)]
        if mirror:
            levels.insert(0, {"traffic": 0, "replicas": f"{percent}%"} | mirror)
        levels = levels or [{"traffic": 0, "replicas": 1}]
    gate = checks.during(iterations or 1)
    stages: list[Manifest] = [level | gate for level in levels]
    for index, stage in enumerate(stages, start=1):
        if checks.asks("confirm-promotion" if index == len(stages) else "confirm-traffic-increase"):
            stage["approval"] = True
    if before := checks.before():
        stages.insert(0, {"traffic": 0, "replicas": 1} | before)
    if checks.asks("confirm-rollout"):
        stages.insert(0, {"traffic": 0, "approval": True})
    if step := analysis.whole("stepWeightPromotion"):
        stages += ({"traffic": each} for each in range(stages[-1]["traffic"] + step, 100, step))
    draft.stages = stages


def _weights(analysis: Fields) -> list[int]:
    step, most = analysis.whole("stepWeight"), min(analysis.whole("maxWeight") or 100, 100)
    if step or "stepWeights" not in analysis:
        return [min(each, 100) for each in range(step, most + step, step)] if step else []
    listed = analysis.take("stepWeights")
    if not (isinstance(listed, list) and all(each in range(101) for each in listed)):
        raise analysis.fault("stepWeights", "must be a list of whole percents")
    return sorted(listed)


def _match(draft: Draft, analysis: Fields) -> Manifest:
    found: Manifest = {}
    for match in analysis.each("match"):
        headers = match.at("headers")
        if not found and len(match.value) == len(headers.value) == 1:
            (name,) = headers.value
            if found := header_match(name, headers.at(name), draft.ingress_router):
                continue
        match.leave(None, "a stage matches one header or cookie, so these requests stay stable")
    return found
