"""Makes a service's analyses measure its revisions under the names that they have here."""

import copy
from collections.abc import Iterator, Sequence

from reconciler.core.objects import Manifest, ObjectKey, dig, mappings
from reconciler.importing.argo_analysis import STAND_IN
from reconciler.importing.argo_providers import follow_revisions
from reconciler.importing.draft import Draft
from reconciler.importing.fields import SourceObject
from reconciler.importing.inventory import Inventory
from reconciler.importing.queries import HASH_LABEL, NotCarried, renamed
from reconciler.repository.assembling.references import parts_of
from reconciler.spec import experiment
from reconciler.spec.analysis import CLUSTER_KIND, GROUP, KIND
from reconciler.spec.tags import arguments_in

_LISTS = ("args", "metrics", "dryRun", "measurementRetention")


def rename_in_analyses(drafts: Sequence[Draft], inventory: Inventory) -> None:
    replaced: set[ObjectKey] = set()
    for draft in drafts:
        for made in (each for each in draft.made if each["kind"] == KIND):
            _rename(made["spec"], draft, {"service": draft.name}, by_hash=False)
        for stage in draft.stages:
            if not _follow(stage, "analysis", draft, inventory, replaced):
                stage["approval"] = True
            if not _follow(stage.get("experiment", {}), "analyses", draft, inventory, replaced):
                stage["approval"] = True
        if not _follow(draft.policy, "analysis", draft, inventory, replaced):
            draft.end_with_an_approval()
    users: list[tuple[str, object]] = [(x.namespace, [x.stages, x.policy]) for x in drafts]
    users += ((x.key.namespace, x.value) for x in inventory.of((GROUP, experiment.KIND)))
    in_use = {
        source.key
        for namespace, user in users
        for _, ref in parts_of(user)
        if isinstance(dig(ref, "templateName"), str)
        for source in _family(ref, namespace, inventory)
    }
    for key in replaced - in_use:
        del inventory.kept[key]


def _follow(
    holder: Manifest, field: str, draft: Draft, inventory: Inventory, replaced: set[ObjectKey]
) -> bool:
    """Whether all of `holder[field]` can still measure. One that changes gets a copy."""
    refs, carried = holder.get(field, []), []
    for ref in refs:
        if not (family := list(_family(ref, draft.namespace, inventory))):
            carried.append(ref)
            continue
        lists = {x: [i for each in family for i in _items(each, x)] for x in _LISTS}
        lists["args"] = list({each["name"]: each for each in lists["args"]}.values())
        spec = copy.deepcopy({name: items for name, items in lists.items() if items})
        given = {str(each.get("name")): each for each in (*lists["args"], *ref.get("args", []))}
        values = {
            k: str(x["value"]) for k, x in given.items() if "{{" not in str(x.get("value", "{{"))
        }
        try:
            # An experiment's pods have Argo's label too.
            before, by_hash = copy.deepcopy(spec), field == "analysis"
            _rename(spec, draft, values, by_hash=by_hash)
            for metric in spec.get("metrics", []):
                follow_revisions(metric, draft, values, by_hash=by_hash)
            if spec == before:
                carried.append(ref)
                continue
            carried.append(_copy(ref, spec, draft))
            name = carried[-1]["templateName"]
            family[0].leave(
                f"names what {draft.name} replaces, so its queries are rewritten in {name}"
            )
        except NotCarried as reason:
            family[0].leave(f"{reason}; select the pods by reconciler.dev/revision; {STAND_IN}")
        replaced.update(each.key for each in family)
    holder.pop(field, None)
    holder |= {field: carried} if carried else {}
    return len(carried) == len(refs)


def _rename(spec: Manifest, draft: Draft, values: dict[str, str], *, by_hash: bool) -> None:
    values = {"namespace": draft.namespace} | values
    for metric in spec.get("metrics", []):
        if query := dig(metric, "provider", "prometheus", "query"):
            query = query.replace(HASH_LABEL, "reconciler_dev_revision") if by_hash else query
            metric["provider"]["prometheus"]["query"] = renamed(query, draft, values)


def _copy(ref: Manifest, spec: Manifest, draft: Draft) -> Manifest:
    """Adds the template to the draft, and returns the reference to it."""
    used, ref = arguments_in(spec["metrics"]), dict(ref)
    for holder in (spec, ref):
        if arguments := [each for each in holder.pop("args", []) if each.get("name") in used]:
            holder["args"] = arguments
    ref.pop("clusterScope", None)
    twins = [x for x in draft.made if x["kind"] == KIND]
    if not (made := next((each for each in twins if each["spec"] == spec), None)):
        suffix = f"-{ref['templateName']}"
        suffix += f"-{len(twins) + 1}" * any(x["metadata"]["name"].endswith(suffix) for x in twins)
        draft.made.append(made := draft.document(f"{GROUP}/v1alpha1", KIND, spec, suffix))
    return ref | {"templateName": made["metadata"]["name"]}


def _family(ref: Manifest, namespace: str, inventory: Inventory) -> Iterator[SourceObject]:
    """The template that was given, and all that it includes."""
    refs, seen = [ref], set()
    for each in refs:
        kind, where = (CLUSTER_KIND, "") if each.get("clusterScope") else (KIND, namespace)
        source = inventory.find((GROUP, kind), where, each["templateName"])
        if source and source.key in inventory.kept and source.key not in seen:
            seen.add(source.key)
            refs += _items(source, "templates")
            yield source


def _items(template: SourceObject, field: str) -> list[Manifest]:
    return mappings(dig(template.value, "spec", field))
