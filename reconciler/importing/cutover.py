"""The commands with which a person gives the running objects to the controller."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence

from reconciler import compat
from reconciler.compat.krane import documents as krane
from reconciler.core import labels
from reconciler.core.objects import ObjectKey
from reconciler.importing.draft import Draft
from reconciler.spec import analysis

_ONLY_READ = (analysis.GROUP, krane.GROUP, labels.GROUP)  # whose objects are never applied


def kubectl(verb: str, namespace: str, *arguments: str) -> str:
    return shlex.join(["kubectl", verb, *(["-n", namespace] if namespace else []), *arguments])


def cutover_commands(drafts: Sequence[Draft], kept: Iterable[ObjectKey]) -> list[str]:
    """Adoption takes workloads, Services and the routes that we make. The rest needs our label."""
    applied = defaultdict(list)
    adopted = {
        ObjectKey("", "Service", draft.namespace, name)
        for draft in drafts
        for name in (draft.spec.get("otherServices", ()) if draft.workload else ())
    }
    adopted |= {ObjectKey.of(draft.read) for draft in drafts if draft.read}
    for key in (*kept, *(ObjectKey.of(each) for draft in drafts for each in draft.made)):
        if not (key.group in _ONLY_READ or compat.is_workload(key) or key in adopted):
            kind = f"{key.kind.lower()}.{key.group}".rstrip(".")
            applied[key.namespace].append(f"{kind}/{key.name}")
    return [
        *(command for draft in drafts for command in draft.releases),
        *(command for draft in drafts if draft.releases for command in draft.leftovers),
        *(kubectl("label", x, *applied[x], f"{labels.OWNER}=OWNER") for x in sorted(applied)),
    ]
