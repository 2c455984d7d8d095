"""The workloads that services read by `workloadRef`. Applying one would double its pods."""

import re
from collections.abc import Collection, Iterable

from reconciler.core import labels
from reconciler.core.objects import ObjectKey, dig
from reconciler.declarations.entry import Contents, Entry
from reconciler.declarations.lookup import named_workload
from reconciler.workloads import READABLE

_READABLE = {(each.group, each.kind) for each in READABLE.values()}
_REFERENCE = re.compile(rb"workload.?ref", re.IGNORECASE)


def workloads(known: Iterable[ObjectKey], files: Collection[Contents]) -> set[ObjectKey]:
    """Where a fault hides which workload a service means, it may be any of them."""
    readable = {key for key in known if key[:2] in _READABLE}
    named = {
        named_workload(entry)
        for contents in files
        for entry in contents.entries
        if _reads_a_workload(entry)
    }
    missing = named - readable
    unclear = {x.key.namespace for contents in files for x in contents.entries if _is_unclear(x)}
    hidden = [x.unreadable for x in files if not x.all_named and _REFERENCE.search(x.unreadable)]

    def may_be_meant(key: ObjectKey) -> bool:
        is_in_text = any(key.kind.encode() in text or key.name.encode() in text for text in hidden)
        is_alike = any(key.kind == each.kind or key[2:] == each[2:] for each in missing)
        is_usual = key.kind == "Deployment" and bool(hidden or missing)
        return is_in_text or is_alike or is_usual or key.namespace in unclear

    return {key for key in readable if key in named or may_be_meant(key)}


def _is_unclear(entry: Entry) -> bool:
    """It has no pods of its own, and a fault hides the name of its workload."""
    if entry.model or not _reads_a_workload(entry):
        return False
    spec = dig(entry.document.value, "spec")
    return not (dig(spec, "workloadRef", "name") or "containers" in str(spec))


def _reads_a_workload(entry: Entry) -> bool:
    """Also for a Service whose apiVersion, kind or `workloadRef` is misspelt."""
    spec = dig(entry.document.value, "spec")
    is_ours = entry.key.group == labels.GROUP
    if (
        is_ours
        and entry.key.kind == "Service"
        and not (dig(spec, "template") or dig(spec, "roles"))
    ):
        return True
    return (is_ours or entry.key.kind == "Service") and bool(dig(spec, "workloadRef"))
