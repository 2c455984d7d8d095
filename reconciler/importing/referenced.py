"""StatefulSets, DaemonSets and LeaderWorkerSets. Each stays a document, which a service reads."""

from collections.abc import Iterator, Sequence

from reconciler import compat
from reconciler.core.objects import Manifest, dig
from reconciler.importing.draft import Draft, service_name
from reconciler.importing.fields import Fields, SourceObject
from reconciler.importing.inventory import SERVICE, Inventory, maker_of, problems_in
from reconciler.importing.services import selects, worker_labels
from reconciler.importing.tidy import tidy_template, tidy_workload
from reconciler.importing.workload import read_pace
from reconciler.spec.pod_template import check_pod_template
from reconciler.spec.schema import Location
from reconciler.spec.workload_shapes import shape_faults
from reconciler.spec.writer import dump_documents
from reconciler.workloads import IN_PLACE, READABLE
from reconciler.workloads.leader_worker_set import GROUP, LEADER_WORKER_SET, SET_NAME, is_group

Obstacles = Iterator[tuple[Location, str]]

_BY_HAND = (
    "says that its pods are replaced by hand; if the controller may replace them, "
    "write a Service with `workloadRef` and `adopt: true`"
)


def from_referenced(source: SourceObject, inventory: Inventory) -> Draft | None:
    """None if it stays a plain object, or where it is."""
    if dig(source.value, "metadata", "labels", "addonmanager.kubernetes.io/mode") == "Reconcile":
        source.leave("is left out, as the cluster's add-on manager would undo every change")
        return None
    if not is_readable(source, inventory, "so it stays a plain object"):
        inventory.keep_if_valid(source)
        return None
    draft = _draft_of(source, inventory.keep(source))
    draft.kept.append(source.key)
    return draft


def is_readable(source: SourceObject, inventory: Inventory, outcome: str) -> bool:
    """Whether a service can read it. If not, it gets a note for each reason."""
    reasons = list(_obstacles(source, inventory)) or list(_refusals(source))
    for location, reason in reasons:
        source.remarks[location, f"{reason}. It cannot be imported as a service, {outcome}"] = None
    return not reasons


def name_apart(drafts: Sequence[Draft], inventory: Inventory) -> None:
    """Of one namespace, where workloads of two kinds may have the same name."""
    kept = (key for key in inventory.kept if key.namespace == drafts[0].namespace)
    taken = {key.name for key in kept if compat.is_workload(key)}
    movable = [x for x in drafts if x.read and not x.spec.get("ports")]
    taken |= {each.name for each in drafts if each not in movable}
    for draft in movable:
        while draft.name in taken:
            draft.name = service_name(f"{draft.name[:40]}-{draft.origin.source.key.kind}")
        taken.add(draft.name)


def _draft_of(source: SourceObject, written: Manifest) -> Draft:
    kind, itself = READABLE[source.key.kind], (source.key.kind, source.key.name)
    whole = Fields(source, (), source.value)
    draft = Draft(whole, service_name(source.key.name), workload=itself, read=written)
    written |= tidy_workload(written)
    for *path, last in _template_paths(written) if source.is_export else ():
        template, _ = check_pod_template(dig(written, *path, last), kind.claim_names(written))
        dig(written, *path)[last] = tidy_template(template)
    draft.spec["template"] = dig(written, *kind.template_path(written))
    if not kind.runs_on_nodes:
        draft.scaled = itself
    if is_group(written):
        draft.replaces.append(source.key)  # each revision is a set with another name
        draft.stable_labels = kind.added_labels(written) | kind.leader_labels
        draft.labels = dict(dig(written, "metadata", "labels", default={}))
        limits = whole.at("spec").at("rolloutStrategy").at("rollingUpdateConfiguration")
        read_pace(draft, limits, usual_surge="0", usual_step="1")
    return draft


def _template_paths(written: Manifest) -> set[tuple[str, ...]]:
    workers = [("spec", GROUP, "workerTemplate")] if is_group(written) else []
    return {READABLE[written["kind"]].template_path(written), *workers}


def _obstacles(source: SourceObject, inventory: Inventory) -> Obstacles:
    yield from shape_faults(source.value) or READABLE[source.key.kind].faults(source.value)
    at = ("spec", "updateStrategy", "type")
    if source.key.kind in IN_PLACE and dig(source.value, *at) == "OnDelete":
        yield at, _BY_HAND
    if not is_group(source.value):
        return
    for each in inventory.within(source.key.namespace, SERVICE):
        by_name = dig(each.value, "spec", "selector", SET_NAME) and not maker_of(each)
        if by_name and selects(each, worker_labels(source.value)):
            reason = f"{each.key} selects its workers by the set's name, which a rollout changes"
            leaders = ", ".join(f'{k}: "{v}"' for k, v in LEADER_WORKER_SET.leader_labels.items())
            yield (), f"{reason}; add {leaders} to that selector"


def _refusals(source: SourceObject) -> Obstacles:
    """What `validate` would say of it, with the least of services beside it."""
    key, written = source.key, tidy_workload(source.value)
    written["metadata"]["namespace"] = key.namespace
    origin = Fields(source, (), source.value)
    trial = Draft(origin, "trial", workload=(key.kind, key.name), read=written)
    for problem in problems_in({"trial.yaml": dump_documents([*trial.documents(), written])})[:1]:
        yield (), problem.message
