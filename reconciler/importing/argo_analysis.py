"""A Rollout's analyses and experiments. Where one cannot run here, a person decides instead."""

import re

from reconciler.core.objects import Manifest, dig, mappings
from reconciler.importing.argo_providers import credentials_to_move
from reconciler.importing.draft import Draft
from reconciler.importing.fields import Fields
from reconciler.importing.inventory import Inventory, refusal_of
from reconciler.importing.tidy import tidy_object
from reconciler.spec.analysis import CLUSTER_KIND, GROUP, KIND

STAND_IN = "until then, an approval stands in its place"

_METADATA_ENTRY = re.compile(r"metadata\.(labels|annotations)\[['\"]?(.+?)['\"]?\]")


def analysis_gate(draft: Draft, analysis: Fields, inventory: Inventory) -> Manifest:
    gate: Manifest = {}
    arguments = _arguments(draft, analysis)
    for each in analysis.each("templates"):
        ref = _reference(draft, each, inventory)
        if ref and arguments is not None:
            gate.setdefault("analysis", []).append(ref | arguments)
        else:
            gate["approval"] = True
    return gate


def experiment_gate(draft: Draft, experiment: Fields, inventory: Inventory) -> Manifest:
    step = experiment.pick(
        "duration", "dryRun", "analysisRunMetadata", "scaleDownDelaySeconds", "measurementRetention"
    )
    step["templates"] = [
        each.pick("name", "specRef", "replicas", "weight", "metadata", "service", "selector")
        for each in experiment.each("templates")
    ]
    is_whole = True
    for each in experiment.each("analyses"):
        ref, arguments = _reference(draft, each, inventory), _arguments(draft, each)
        own = each.pick("name", "requiredForCompletion")
        if ref and arguments is not None:
            step.setdefault("analyses", []).append(own | ref | arguments)
        else:
            is_whole = False
    return {"experiment": step} | ({} if is_whole else {"approval": True})


def _reference(draft: Draft, ref: Fields, inventory: Inventory) -> Manifest | None:
    name, is_shared = ref.required("templateName"), ref.flag("clusterScope")
    if obstacle := _keep_template(name, is_shared, draft.namespace, inventory, frozenset()):
        ref.remark("templateName", f"{obstacle}; {STAND_IN}")
        return None
    return {"templateName": name} | ({"clusterScope": True} if is_shared else {})


def _keep_template(
    name: str, is_shared: bool, namespace: str, inventory: Inventory, seen: frozenset[str]
) -> str:
    """Keeps it with those that it includes, or says what is in the way."""
    kind = CLUSTER_KIND if is_shared else KIND
    if not (source := inventory.find((GROUP, kind), "" if is_shared else namespace, name)):
        return f"import the {kind} {name} as well"
    if source.key in inventory.kept or str(source.key) in seen:
        return ""
    if refusal := refusal_of(tidy_object(source.value)):
        source.leave(f"is left out: {refusal}")
        return f"mend the {kind} {name}"
    for each in mappings(dig(source.value, "spec", "templates")):
        inner = (each["templateName"], bool(each.get("clusterScope")))
        if obstacle := _keep_template(*inner, namespace, inventory, seen | {str(source.key)}):
            return obstacle
    inventory.keep(source)
    for advice in credentials_to_move(source.value):
        source.leave(advice)
    return ""


def _arguments(draft: Draft, holder: Fields) -> Manifest | None:
    found = [_argument(draft, each) for each in holder.each("args")]
    return None if None in found else {"args": found} if found else {}


def _argument(draft: Draft, argument: Fields) -> Manifest | None:
    found, source = argument.pick("name", "value"), argument.at("valueFrom")
    if "podTemplateHashValue" in source:
        advice = "is now the label reconciler.dev/revision; check that your metrics carry it"
        source.remark("podTemplateHashValue", advice)
    if not (path := source.at("fieldRef").text("fieldPath")):
        given = source.pick("secretKeyRef", "podTemplateHashValue")
        return found | ({"valueFrom": given} if given else {})
    rollout = draft.origin.source
    value = {"metadata.name": rollout.key.name, "metadata.namespace": draft.namespace}.get(path)
    if entry := _METADATA_ENTRY.fullmatch(path):
        value = dig(rollout.value, "metadata", *entry.groups())
    if value is None:
        argument.remark("valueFrom", f"no such field can be read here; give a value; {STAND_IN}")
        return None
    return found | {"value": value}
