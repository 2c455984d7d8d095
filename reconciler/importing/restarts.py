"""What another controller restarted the pods for becomes the service's `restartOn`."""

from reconciler.core import labels
from reconciler.core.objects import ObjectKey, dig
from reconciler.importing.draft import Draft
from reconciler.importing.inventory import CANARY, Inventory
from reconciler.spec.reloader import reloaded_on
from reconciler.spec.restarts import MAX_WATCHED
from reconciler.spec.revision import config_references


def find_restarts(draft: Draft, inventory: Inventory) -> None:
    if draft.read and not draft.primary:
        return  # its service reads the annotations itself
    template = draft.spec["template"]
    read = {reference for reference, _, _ in config_references(template)}
    workloads = (inventory.sources.get(key) for key in draft.replaces)
    wanted = {str(x) for each in filter(None, workloads) for x in reloaded_on(each.value, template)}
    is_flaggers = draft.origin.source.key[:2] == CANARY  # which tracks all that the pods read
    watched = []
    for reference in sorted(wanted | (read if is_flaggers else set())):
        kind, _, name = reference.partition("/")
        key = ObjectKey("", kind, draft.namespace, name)
        source = inventory.sources.get(key)
        marks = dig(source and source.value, "metadata", "annotations")
        is_versioned = str(dig(marks, labels.VERSIONED)).lower() != "false"
        rolls = reference in read and key in inventory.kept and is_versioned
        if reference in wanted:
            is_ignored = dig(marks, "reloader.stakater.com/ignore") == "true"
        else:
            is_ignored = str(dig(marks, "flagger.app/config-tracking")).startswith("disable")
        if not (rolls or is_ignored):
            watched.append({"kind": kind, "name": name})
    if left := [f"{x['kind']}/{x['name']}" for x in watched[MAX_WATCHED:]]:
        advice = f"`restartOn` takes {MAX_WATCHED} objects, so nothing watches {', '.join(left)}"
        draft.origin.remark(None, advice)
    if watched:
        draft.spec["restartOn"] = watched[:MAX_WATCHED]
