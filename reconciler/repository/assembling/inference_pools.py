"""The pools and pickers that services read, and the plain objects that would miss them.

Such a pool is never applied under its own name. It would select the pods of every revision, so
whatever reached it would pass over the gates.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from reconciler.core import labels
from reconciler.core.errors import Problem
from reconciler.core.objects import ObjectKey, ServiceKey, dig
from reconciler.declarations.entry import Contents, Entry
from reconciler.declarations.service import Declared
from reconciler.render.attached import BYPASSED, bypassed, pool_target, targets
from reconciler.spec.inference_pool import (
    POOL_GROUP,
    POOL_KIND,
    PoolRef,
    picker_keys,
    pool_key,
    pools_named_by,
)
from reconciler.spec.schema import fault

_FIELD = "inferencePool"


def read_as_pools(index: Mapping[ObjectKey, Entry], files: Collection[Contents]) -> set[ObjectKey]:
    """Also by a service that is broken."""
    pools = {
        pool_key(entry.key.namespace, str(name))
        for contents in files
        for entry in contents.entries
        if entry.key.group == labels.GROUP and (name := dig(entry.document.value, "spec", _FIELD))
    }
    for text in (x.unreadable for x in files if _FIELD.encode() in x.unreadable):
        pools |= {key for key in index if key.kind == POOL_KIND and key.name.encode() in text}
    return pools.union(*(picker_of(index[key]) for key in pools if key in index))


def picker_of(entry: Entry) -> tuple[ObjectKey, ...]:
    """Empty for all but a pool."""
    if entry.key[:2] != (POOL_GROUP, POOL_KIND):
        return ()
    name = dig(entry.document.value, "spec", "endpointPickerRef", "name")
    return picker_keys(entry.key.namespace, str(name))


def pool_conflicts(
    services: Iterable[Declared], objects: Mapping[ObjectKey, Entry]
) -> Iterator[tuple[ServiceKey, Problem]]:
    readers: dict[ObjectKey, ServiceKey] = {}
    for declared in services:
        key, ref = declared.service.key, declared.service.pool_ref
        if not ref:
            continue
        if (first := readers.setdefault(pool_key(key.namespace, ref.name), key)) != key:
            message = f"{first} names this pool too; give each service its own"
            yield key, fault(declared.entry.document, ("spec", _FIELD), message)
        nearby = {k: entry for k, entry in objects.items() if k.namespace == key.namespace}
        yield from ((key, problem) for problem in _missed(declared, ref, nearby))


def _missed(
    declared: Declared, ref: PoolRef, objects: Mapping[ObjectKey, Entry]
) -> Iterator[Problem]:
    service = declared.service
    routes = {(x.ref.kind, x.ref.name) for x in service.routes if x.ref}
    cause = f"names the pool {ref.name}, which {service.key} replaces with one for each revision"
    for key, entry in objects.items():
        value = entry.document.value
        if ref.name in pools_named_by(value, key.namespace) and (key.kind, key.name) not in routes:
            advice = "add this route to that service's `routes` by `ref`"
            yield fault(entry.document, ("spec", "rules"), f"{cause}; {advice}")
        is_objective = key.kind == "InferenceObjective"
        if is_objective and pool_target(key.namespace, ref.name) in targets(value):
            advice = "requests ask for an objective by its name, so it cannot be copied; remove it"
            yield fault(entry.document, ("spec", "poolRef"), f"{cause}; {advice}")
    if policy := bypassed(service, (entry.document.value for entry in objects.values())):
        yield fault(objects[policy].document, ("spec",), BYPASSED.format(service.name, ref.name))
