"""Checks a service's hooks against the pod template that they run in."""

from collections.abc import Mapping

from reconciler.core.errors import Invalid, Problem
from reconciler.core.objects import Manifest
from reconciler.declarations.entry import Entry
from reconciler.spec.hooks import Hook, Hooks
from reconciler.spec.pod_template import check_pod_template
from reconciler.spec.scalars import suggest
from reconciler.spec.schema import fault
from reconciler.spec.service import ServiceDocument


def checked_hooks(entry: Entry, pods: Mapping[str, Manifest]) -> Hooks:
    """Their overrides are read as a container's fields are."""
    written = entry.model_as(ServiceDocument).spec.hooks
    names = [each["name"] for pod in pods.values() for each in pod["spec"]["containers"]]
    found: dict[str, list[Hook]] = {"pre": [], "post": []}
    problems: list[Problem] = []
    for timing, index, hook in written.located:
        at = ("spec", "hooks", timing, index)
        if hook.container and hook.container not in names:
            message = f"the pod has no such container; {suggest(hook.container, names)}"
            problems.append(fault(entry.document, (*at, "container"), message))
        own = hook.model_dump(mode="json", include={"env", "resources", "image"}, exclude_none=True)
        alone, faults = check_pod_template(
            {"spec": {"containers": [{"name": "x", "image": "x"} | own]}}
        )
        problems += (fault(entry.document, (*at, *inside[3:]), text) for inside, text in faults)
        if not faults:
            (container,) = alone["spec"]["containers"]
            resources = None if hook.resources is None else container.get("resources", {})
            normal = {"env": tuple(container.get("env", ())), "resources": resources}
            found[timing].append(hook.model_copy(update=normal))
    if problems:
        raise Invalid(*problems)
    return Hooks(pre=tuple(found["pre"]), post=tuple(found["post"]))
