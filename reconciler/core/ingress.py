"""The parts of an Ingress. A user's may hold anything."""

from collections.abc import Iterator

from reconciler.core.objects import Manifest, dig, mappings


def annotations(ingress: Manifest) -> Manifest:
    return _mapping(dig(ingress, "metadata", "annotations"))


def paths(ingress: Manifest) -> Iterator[tuple[Manifest, Manifest]]:
    """Each after its rule."""
    for rule in mappings(dig(ingress, "spec", "rules")):
        for path in mappings(dig(rule, "http", "paths")):
            yield rule, path


def backend_of(path: Manifest) -> Manifest:
    """A Service's `name` and `port`."""
    return _mapping(dig(path, "backend", "service"))


def default_backend(ingress: Manifest) -> Manifest:
    return _mapping(dig(ingress, "spec", "defaultBackend", "service"))


def backends(ingress: Manifest) -> list[Manifest]:
    """The Ingress's own, to be edited in place."""
    found = [default_backend(ingress), *(backend_of(path) for _, path in paths(ingress))]
    return list(filter(None, found))


def _mapping(value: object) -> Manifest:
    return value if isinstance(value, dict) else {}
