"""From what was given to files of our documents, and a note for all that is not in them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from reconciler import compat
from reconciler.compat.krane import documents as krane
from reconciler.core import labels
from reconciler.core.errors import Problem
from reconciler.core.objects import Manifest, ObjectKey, dig, marked
from reconciler.importing import inventory as kinds
from reconciler.importing.argo import from_rollout
from reconciler.importing.attached import find_policies
from reconciler.importing.credentials import note_credentials
from reconciler.importing.cutover import cutover_commands
from reconciler.importing.draft import Draft
from reconciler.importing.fields import Note, SourceObject
from reconciler.importing.fitting import fit_stages
from reconciler.importing.flagger import from_canary
from reconciler.importing.inventory import Inventory, maker_of, problems_in
from reconciler.importing.mentions import find_mentions
from reconciler.importing.referenced import from_referenced, name_apart
from reconciler.importing.renaming import rename_in_analyses
from reconciler.importing.restarts import find_restarts
from reconciler.importing.routes import find_routes
from reconciler.importing.scalers import find_scaler
from reconciler.importing.services import find_services
from reconciler.importing.workload import from_deployment
from reconciler.spec.hook_annotations import hook_annotation
from reconciler.spec.revision import config_references
from reconciler.spec.writer import dump_documents
from reconciler.workloads.leader_worker_set import is_part_of_a_set

# What Kubernetes makes by itself, and will make again.
_BY_PRODUCTS = (
    "Pod",
    "ReplicaSet",
    "ControllerRevision",
    "Endpoints",
    "EndpointSlice",
    "AnalysisRun",
    "Event",
)
_KRANE_PARTS = {
    "base": kinds.DEPLOYMENT,
    "service": kinds.SERVICE,
    "virtualService": kinds.VIRTUAL_SERVICE,
}
_RUN_ONCE = ("Job", "Pod", "Workflow")
_AT_A_RELEASE = {"presync", "sync", "postsync"} | {
    f"{when}-{what}" for when in ("pre", "post") for what in ("install", "upgrade", "rollback")
}
_NOT_FOLDERS = ("templates", "approvals", "orders", "pins", "restarts")  # they mean more to us


@dataclass(frozen=True)
class Imported:
    files: dict[str, str]
    services: int
    notes: list[Note]
    handover: list[str]

    def problems(self) -> tuple[Problem, ...]:
        return problems_in(self.files)


def translate(sources: Iterable[SourceObject]) -> Imported:
    inventory = Inventory(sources)
    _set_aside(inventory)
    drafts = _drafts(inventory)
    neighbours = defaultdict(list)
    for draft in drafts:
        neighbours[draft.namespace].append(draft)
    for each in neighbours.values():
        find_services(each, inventory)
        name_apart(each, inventory)
    for draft in drafts:
        find_routes(draft, inventory)
        find_scaler(draft, inventory)
        _keep_config(draft, inventory)
        find_restarts(draft, inventory)
    rename_in_analyses(drafts, inventory)
    for draft in drafts:
        fit_stages(draft)
    find_policies(drafts, inventory)
    find_mentions(drafts, inventory)
    for source in inventory.sources.values():
        if not source.used:
            _settle(source, inventory)
    result = [*inventory.kept.values(), *(x for draft in drafts for x in draft.documents())]
    note_credentials(inventory.sources.values(), result)
    notes = [note for source in inventory.sources.values() for note in source.notes()]
    commands = cutover_commands(drafts, inventory.kept)
    return Imported(_files(drafts, inventory), len(drafts), notes, commands)


def _set_aside(inventory: Inventory) -> None:
    """Whatever no translation may touch."""
    for source in inventory.sources.values():
        _unhook(source)
        marks = dig(source.value, "metadata", "labels")
        if source.key[:2] == kinds.SECRET:
            source.leave("Secrets are never copied; it stays where it is")
        elif dig(marks, labels.OWNER) or dig(marks, labels.SERVICE):
            source.leave("" if maker_of(source) else "is left out, as a reconciler runs it already")
        elif is_part_of_a_set(source.value):
            source.leave()
        elif compat.is_workload(source.key) or dig(marks, krane.POLICY):
            inventory.keep(source)  # these are read as they are
        elif source.key.kind == krane.KIND:
            inventory.keep(source)
            for field, kind in _KRANE_PARTS.items():
                name = str(dig(source.value, "spec", field))
                if part := inventory.find(kind, source.key.namespace, name):
                    inventory.keep(part)


def _unhook(source: SourceObject) -> None:
    """What a hook only made early, and did not run, is an object like any other."""
    name = hook_annotation(source.value)
    if not name or source.key.kind in (*_RUN_ONCE, "Secret"):
        return
    events = str(source.value["metadata"]["annotations"][name]).lower().replace(" ", "")
    if set(events.split(",")) <= _AT_A_RELEASE:
        source.value = marked(source.value, {}, {name: None})
        source.remarks[(), "was a hook, and is now applied like any other object"] = None


def _drafts(inventory: Inventory) -> list[Draft]:
    """Canaries and Rollouts go first, as they speak for their workloads."""
    canaries = [from_canary(each, inventory) for each in inventory.of(kinds.CANARY)]
    rollouts = [from_rollout(each, inventory) for each in inventory.of(kinds.ROLLOUT)]

    def others(*wanted: kinds.Kind) -> list[SourceObject]:
        return [x for kind in wanted for x in inventory.of(kind) if not (x.used or maker_of(x))]

    deployments = [from_deployment(each) for each in others(kinds.DEPLOYMENT)]
    referenced = [from_referenced(each, inventory) for each in others(*kinds.REFERENCED)]
    return list(filter(None, [*canaries, *rollouts, *deployments, *referenced]))


def _keep_config(draft: Draft, inventory: Inventory) -> None:
    for reference, _, _ in config_references(*draft.pod_templates):
        kind, _, name = reference.partition("/")
        source = inventory.find(("", kind), draft.namespace, name)
        if source and kind == "ConfigMap" and not (source.used or maker_of(source)):
            inventory.keep(source)


def _settle(source: SourceObject, inventory: Inventory) -> None:
    if source.key.kind in _BY_PRODUCTS and (maker_of(source) or source.is_export):
        source.leave("" if maker_of(source) or source.key.kind != "Pod" else "has no workload")
    elif maker := maker_of(source):
        source.leave(f"is left out, as its {maker} made it; it stays in the cluster")
    elif source.key.group == kinds.CANARY[0]:
        source.leave("is left out, as only Flagger reads it")
    elif source.is_export and not source.document and source.key[:2] in kinds.BYSTANDERS:
        source.leave()
    elif source.is_export:
        source.leave("is left out, as no imported service names it; it stays in the cluster")
    else:
        inventory.keep_if_valid(source)


def _files(drafts: list[Draft], inventory: Inventory) -> dict[str, str]:
    files: dict[str, list[Manifest]] = defaultdict(list)
    rest = dict(inventory.kept)
    for draft in drafts:
        own = [rest.pop(key) for key in draft.kept if key in rest]
        files[_path(draft.namespace, draft.name)] += [*draft.documents(), *own]
    for key, manifest in rest.items():
        files[_path_of(key)].append(manifest)
    return {path: dump_documents(documents) for path, documents in sorted(files.items())}


def _path_of(key: ObjectKey) -> str:
    return _path(key.namespace or "cluster", f"{key.name}.{key.kind.lower()}")


def _path(folder: str, name: str) -> str:
    """Other people's names lead nowhere but into the folder."""
    folder, name = (re.sub(r"^\.|[^\w.-]", "_", x[:200], flags=re.ASCII) for x in (folder, name))
    name += "_" * (name.lower() in ("kustomization", "chart"))
    return f"{folder}{'_' * (folder in _NOT_FOLDERS)}/{name}.yaml"
