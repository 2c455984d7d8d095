"""Other objects that name or select what an imported service replaces."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from reconciler import compat
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.importing.draft import Draft
from reconciler.importing.fields import SourceObject
from reconciler.importing.inventory import SERVICE, Inventory, maker_of
from reconciler.importing.queries import NotCarried, renamed
from reconciler.importing.services import ARGO_HASH
from reconciler.render.attached import targets
from reconciler.repository.assembling.monitors import MONITORS, watches
from reconciler.repository.assembling.references import parts_of, references
from reconciler.repository.reading.entries import is_template
from reconciler.spec.schema import Location

_BY_LABEL = f"select its pods by the label {labels.SERVICE}"


def find_mentions(drafts: Sequence[Draft], inventory: Inventory) -> None:
    successors = {key: draft.name for draft in drafts for key in draft.replaces}
    successors |= {key: key.name for key in inventory.kept if compat.is_workload(key)}
    near = defaultdict(list)
    for draft in drafts:
        near[draft.namespace].append(draft)
    for key, source in inventory.sources.items():
        if maker_of(source) or is_template(key) or (source.used and key not in inventory.kept):
            continue
        manifest, found = inventory.kept.get(key, source.value), {}
        for location, target, purpose in references(key, manifest):
            if target in successors and purpose == "call":
                inventory.keep(source)  # once it is in the repository, it is led to the service
            elif target in successors:
                found[location] = (
                    f"names {target}, which {successors[target]} replaces; {_BY_LABEL}"
                )
        if not (source.remarks and targets(manifest)):  # such a policy has had its note
            found = dict(_in_texts(manifest, near[key.namespace])) | found
        source.remarks |= dict.fromkeys(found.items())
        if key[:2] in MONITORS:
            _keep_monitor(source, drafts, inventory)


def _in_texts(manifest: Manifest, drafts: Sequence[Draft]) -> Iterator[tuple[Location, str]]:
    for location, text in parts_of(manifest) if drafts else ():
        if not isinstance(text, str) or location[0] in ("metadata", "status"):
            continue
        if ARGO_HASH in (text, location[-1]):
            yield location, f"a service's pods have no such label; use {labels.REVISION}"
        for draft in drafts if "=" in text or "-primary" in text else ():
            ends = draft.primary and not draft.is_in_place
            if ends and re.search(rf"(?<![\w-]){re.escape(draft.primary)}\b", text):
                yield location, f"names {draft.primary}, which a rollout will end; {_BY_LABEL}"
            elif any(x in text for x in _names(draft)) and _measures(text, draft):
                advice = f"measures by a name that becomes {draft.name}-REVISION"
                yield location, f"{advice}; match it by a pattern"


def _names(draft: Draft) -> list[str]:
    return [draft.name, *draft.aliases, *(key.name for key in draft.replaces)]


def _measures(text: str, draft: Draft) -> bool:
    try:
        return renamed(text, draft, {}) != text
    except NotCarried:
        return True


def _keep_monitor(source: SourceObject, drafts: Sequence[Draft], inventory: Inventory) -> None:
    """The controller sees to it that a monitor in the repository scrapes each pod once."""
    for draft in drafts:
        own = inventory.kept.get(ObjectKey(*SERVICE, draft.namespace, draft.name))
        marks = dig(own, "metadata", "labels", default={}) | draft.labels
        if draft.spec.get("ports") and watches(source.key, source.value, draft.namespace, marks):
            inventory.keep(source)
