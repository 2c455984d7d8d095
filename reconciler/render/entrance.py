"""Which pods a service's Services select, where the revisions' own labels do not settle it."""

from collections.abc import Iterator

from reconciler.core import labels
from reconciler.core.names import is_variant
from reconciler.core.objects import Manifest, dig
from reconciler.draining.marks import IN_SERVICE, is_labelled
from reconciler.render.layout import Layout
from reconciler.spec.service import Port


def selects_ours(manifest: Manifest) -> bool:
    is_service = (manifest["apiVersion"], manifest["kind"]) == ("v1", "Service")
    selector = dig(manifest, "spec", "selector", default={})
    return is_service and (labels.SERVICE in selector or labels.COMPARISON in selector)


def without_draining_pods(manifest: Manifest, layout: Layout) -> Manifest:
    """A pod born without the label must serve while the controller is down. So the Services of
    such a revision ask for the label only for as long as a pod drains."""
    if not selects_ours(manifest):
        return manifest
    spec = manifest["spec"]
    only = spec["selector"].get(labels.REVISION)
    born_with_it = all(
        name != layout.adopted and is_labelled(revision.template)
        for name, revision in layout.revisions.items()
        if only in (None, name)
    )
    has_groups = any(x.group for name, x in layout.revisions.items() if only in (None, name))
    if born_with_it or has_groups or layout.is_draining:
        return manifest | {"spec": spec | {"selector": spec["selector"] | IN_SERVICE}}
    return manifest


def to_serving_roles(manifest: Manifest, layout: Layout) -> Manifest:
    """`selected` sees to it that no Service spans revisions with roles and without."""
    if not selects_ours(manifest):
        return manifest
    spec = manifest["spec"]
    only = spec["selector"].get(labels.REVISION)
    if any(x.roles and x.ports for name, x in layout.revisions.items() if only in (None, name)):
        return manifest | {"spec": spec | {"selector": spec["selector"] | {labels.SERVES: "true"}}}
    return manifest


def selected(layout: Layout) -> str:
    """The revision that the service's own Service selects, or "" for all of them.

    A selector cannot pick two revisions out of three, and a Service has one target for each port.
    Where that matters it selects only the busiest, and the others' pods get endpoints of their own.
    """
    if layout.selected or not layout.busiest:
        return layout.selected
    if layout.replicas.get(layout.candidate) and not layout.weights.get(layout.candidate):
        return layout.busiest
    if _roles_set_apart(layout):
        return layout.busiest
    ports = layout.revisions[layout.busiest].ports
    others = (each.ports for name, each in layout.revisions.items() if not is_variant(name))
    agree = all(target(a) == target(b) for each in others for a, b in counterparts(ports, each))
    return "" if agree else layout.busiest


def _roles_set_apart(layout: Layout) -> bool:
    """Only roles have the label of those that serve. And a role's pod may be ready before the
    roles that it calls, which only a revision's weight tells."""
    with_roles = [name for name, revision in layout.revisions.items() if revision.roles]
    is_starting = any(layout.replicas.get(x) and not layout.weights.get(x) for x in with_roles)
    return is_starting or 0 < len(with_roles) < len(layout.revisions)


def counterparts(ports: tuple[Port, ...], others: tuple[Port, ...]) -> Iterator[tuple[Port, Port]]:
    """Each port with its like in another revision, which may have renumbered or renamed it."""
    for port in ports:
        alike = [each for each in others if each.protocol == port.protocol]
        named = (each for each in alike if each.name == port.name)
        if other := next(named, None) or next((x for x in alike if x.port == port.port), None):
            yield port, other


def target(port: Port) -> int | str:
    return port.target_port or port.port
