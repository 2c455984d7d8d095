"""A revision as separate fields, so that a change can be looked for in another cluster's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reconciler.core.objects import Manifest, digest
from reconciler.spec.images import image_name, without_registry
from reconciler.spec.resolved import Service
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET

Fields = Mapping[str, str]  # a hash of each value, by a name that can be shown

_IMAGE = "the image "


def fields_of(service: Service, config: Mapping[str, Manifest]) -> Fields:
    """Data goes by its key alone, since an overlay may rename the object that holds it."""
    found = [
        (f"{field} of {name}" if name else field, value)
        for name, template in service.pod_templates.items()
        for field, value in _leaves(template, "")
    ]
    if service.group:
        found += _leaves(LEADER_WORKER_SET.with_workers(service.group, {}), "group")
    for reference, content in config.items():
        for entries in content.values():
            kind = reference.partition("/")[0]
            found += ((f"the {kind} key {key}", text) for key, text in entries.items())
    if service.proxy:
        found.append(("proxy", service.proxy.model_dump(mode="json", exclude_defaults=True)))
    if service.warm_up:
        found.append(("warmUp", service.warm_up.model_dump(mode="json", exclude_defaults=True)))
    return {**_hashed(found), **image_fields(service.images)}


def image_fields(images: Iterable[str]) -> Fields:
    return _hashed((_IMAGE + image_name(each), without_registry(each)) for each in images)


def is_image(field: str) -> bool:
    return field.startswith(_IMAGE)


def _hashed(found: Iterable[tuple[str, Any]]) -> Fields:
    values = defaultdict(set)
    for field, value in found:
        values[field].add(digest(value))
    return {field: "".join(sorted(each)) for field, each in values.items()}


def _leaves(value: Any, at: str) -> Iterator[tuple[str, Any]]:
    """A list is one field, unless its items have names."""
    if isinstance(value, dict) and value:
        is_container = at.rpartition("[")[0] in ("spec.containers", "spec.initContainers")
        for name, item in value.items():
            if not (name == "image" and is_container):
                yield from _leaves(item, f"{at}.{name}" if at else name)
    elif isinstance(value, list) and all(isinstance(x, dict) and "name" in x for x in value):
        for item in value:
            yield from _leaves(item, f"{at}[{item['name']}]")
    else:
        yield at, value
