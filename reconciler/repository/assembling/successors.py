"""Leads a plain object from a workload to the service that replaces it."""

import copy
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from reconciler import compat
from reconciler.core import labels
from reconciler.core.errors import Problem
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.declarations.entry import Contents, Entry
from reconciler.declarations.lookup import workload_readers
from reconciler.declarations.reference import Reference
from reconciler.declarations.service import Declared
from reconciler.repository.assembling.references import references
from reconciler.spec.autoscaling import HPA
from reconciler.spec.schema import fault
from reconciler.workloads import IN_PLACE, READABLE


@dataclass
class Led:
    objects: dict[ObjectKey, Entry] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notices: list[tuple[ObjectKey, Problem]] = field(default_factory=list)


def led_to_successors(
    objects: Mapping[ObjectKey, Entry],
    index: Mapping[ObjectKey, Entry],
    services: Collection[Declared],
    unreadable: Collection[Contents],
) -> Led:
    """`objects` are those of `index` that are applied."""
    heirs, led = _heirs(objects, index, services), Led()

    def is_in_doubt(target: ObjectKey) -> bool:
        """A fault hides whether it is replaced."""
        words = (target.kind.encode(), target.name.encode())
        is_hidden = any(all(word in each.unreadable for word in words) for each in unreadable)
        return target not in objects and (target in index or is_hidden)

    for key, entry in objects.items():
        value = entry.document.value
        for reference in references(key, value):
            if not (heir := heirs.get(reference.target)):
                if reference.purpose != "other" and is_in_doubt(reference.target):
                    break  # as it is written, it would undo what we have made of it
            elif _can_be_led(reference, heir):
                value = _led(value, reference, heir.key.name)
            else:
                is_fatal = reference.purpose == "scale" and reference.target in index
                is_fatal &= heir.key.group == labels.GROUP
                found = fault(entry.document, reference.location, _advice(reference, heir))
                if not is_fatal:
                    led.notices.append((key, found))
                    continue
                led.problems.append(found)
                if reference.target.kind in IN_PLACE:
                    break  # which still runs under that name, and would be resized
        else:
            is_same = value is entry.document.value
            document = entry.document if is_same else replace(entry.document, value=value)
            led.objects[key] = entry if is_same else replace(entry, document=document)
    return led


def _heirs(
    objects: Collection[ObjectKey], index: Mapping[ObjectKey, Entry], services: Iterable[Declared]
) -> dict[ObjectKey, Entry]:
    found: dict[ObjectKey, Entry] = {}
    for each in (x for x in services if x.workload.key.kind not in IN_PLACE):
        service, adopted = each.service, each.service.adopt
        names = [service.name, *([adopted.name] if adopted else [])]
        names += (x.workload.key.name for x in (each, each.base) if x)
        found |= {ObjectKey("apps", "Deployment", service.namespace, x): each.entry for x in names}
    found |= workload_readers(index.values())
    found |= {key: entry for key, entry in index.items() if compat.is_workload(key)}
    return {key: entry for key, entry in found.items() if key not in objects}


def _can_be_led(reference: Reference, heir: Entry) -> bool:
    if reference.purpose == "scale":
        return str(dig(heir.document.value, "spec", "autoscaling", "class")).lower() == HPA
    return reference.purpose != "other"


def _led(manifest: Manifest, reference: Reference, service: str) -> Manifest:
    manifest = copy.deepcopy(manifest)
    *path, last = reference.location
    holder: Any = manifest
    for step in path:
        holder = holder[step]
    if reference.purpose == "scale":
        holder[last] |= {
            "apiVersion": labels.API_VERSION,
            "kind": "ServiceRollout",
            "name": service,
        }
    else:  # the caller takes a plain Service too, and calls its port 80
        holder[last].pop("group", None)
        holder[last] |= {"apiVersion": "v1", "kind": "Service"}
    return manifest


def _advice(reference: Reference, heir: Entry) -> str:
    format_ = compat.format_of(reference.target)
    kind = f"the {format_.name} " if format_ else ""
    own = READABLE.get(reference.target.kind, READABLE["Deployment"]).kind
    cause = f"names {kind}{reference.target}, which a service's own {own}s replace"
    if reference.target.kind in IN_PLACE:
        cause = f"names {reference.target}, whose size a service sets"
    if reference.purpose == "scale" and heir.key.group == labels.GROUP:
        return f"{cause}; give {heir.key.name} `autoscaling: {{class: hpa}}`, or remove this"
    return f"{cause}; select them by the label {labels.SERVICE}, or remove this"
