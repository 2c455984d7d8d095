"""How built documents join the rest of a repository."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from reconciler.core.errors import Invalid
from reconciler.core.objects import ObjectKey
from reconciler.declarations.entry import Contents, Entry, Find
from reconciler.declarations.service import Declared
from reconciler.renderers.base import Merger
from reconciler.renderers.kustomize.origin import BuiltDocument
from reconciler.spec.revision import config_references
from reconciler.spec.schema import fault


class BuildMerger(Merger):
    def __init__(self, kustomization: str, files: Mapping[str, Contents]) -> None:
        self._kustomization, self._all_files = kustomization, files

    def service(self, resolve: Callable[[Find], Declared], entry: Entry, find: Find) -> Declared:
        """Each service is read from the kustomization too, so that a failed build freezes it."""
        declared = resolve(find)
        for reference, _, _ in config_references(*declared.service.pod_templates.values()):
            kind, name = reference.split("/", 1)
            if not find(key := ObjectKey("", kind, entry.key.namespace, name)):
                find(_any(key))  # so that a change to any of them brings us here again
                _check_not_renamed(key, self._config.get(_any(key), []), declared.workload)
        return replace(declared, sources=declared.sources | {self._kustomization})

    def affected(self, changed: Contents) -> Iterable[ObjectKey]:
        return (_any(entry.key) for entry in changed.entries)

    @cached_property
    def _config(self) -> dict[ObjectKey, list[Entry]]:
        found: dict[ObjectKey, list[Entry]] = {}
        for contents in self._all_files.values():
            for entry in contents.entries:
                if entry.key.kind in ("ConfigMap", "Secret"):
                    found.setdefault(_any(entry.key), []).append(entry)
        return found


def _any(key: ObjectKey) -> ObjectKey:
    """Stands for every object of its kind in its namespace."""
    return key._replace(name=f"any {key.kind}")


def _check_not_renamed(missing: ObjectKey, others: list[Entry], workload: Entry) -> None:
    """Kustomize follows a renaming into the kinds that it knows, and ours is not among them."""
    for other in others:
        if missing.name in other.key.name and _written_name(other) == missing.name:
            message = (
                f"Kustomize renamed {missing} to {other.key.name}, but not here; "
                "set disableNameSuffixHash, or use workloadRef or a nameReference"
            )
            raise Invalid(fault(workload.document, ("spec", "template"), message))


def _written_name(entry: Entry) -> str:
    document = entry.document
    return document.written_name if isinstance(document, BuiltDocument) else entry.key.name
