"""How built documents join the rest of a repository."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from reconciler.core import labels
from reconciler.core.errors import Invalid
from reconciler.core.objects import ObjectKey, dig
from reconciler.declarations.entry import Contents, Entry, Find
from reconciler.declarations.lookup import named_workload
from reconciler.declarations.service import Declared
from reconciler.renderers.base import Merger
from reconciler.renderers.kustomize.origin import BuiltDocument
from reconciler.spec.revision import config_references
from reconciler.spec.schema import fault
from reconciler.workloads import READABLE


class BuildMerger(Merger):
    def __init__(self, kustomization: str, files: Mapping[str, Contents]) -> None:
        self._kustomization, self._all_files = kustomization, files

    def service(self, resolve: Callable[[Find], Declared], entry: Entry, find: Find) -> Declared:
        """Each service is read from the kustomization too, so that a failed build freezes it."""
        if dig(entry.document.value, "spec", "workloadRef") and entry.key.group == labels.GROUP:
            self._check_workload(entry, find)
        declared = resolve(find)
        for reference, _, _ in config_references(*declared.service.pod_templates.values()):
            kind, name = reference.split("/", 1)
            if not find(key := ObjectKey("", kind, entry.key.namespace, name)):
                self._check_config(key, declared, find)
        return replace(declared, sources=declared.sources | {self._kustomization})

    def _check_workload(self, service: Entry, find: Find) -> None:
        if not find(key := named_workload(service)) and (renamed := self._renamed(key, find)):
            message = f"{renamed}; write the new name, or add a nameReference"
            raise Invalid(fault(service.document, ("spec", "workloadRef", "name"), message))

    def _check_config(self, missing: ObjectKey, declared: Declared, find: Find) -> None:
        if renamed := self._renamed(missing, find):
            document, service = declared.workload.document, declared.service
            ways = "a nameReference" if service.group else "workloadRef or a nameReference"
            message = f"{renamed}; set disableNameSuffixHash, or use {ways}"
            raise Invalid(fault(document, service.kind.template_path(document.value), message))

    def _renamed(self, missing: ObjectKey, find: Find) -> str:
        """Kustomize follows a renaming only into the kinds that it knows."""
        find(_any(missing))  # so that a change to any of them brings us here again
        for other in self._renamable.get(_any(missing), []):
            if missing.name in other.key.name and _written_name(other) == missing.name:
                return f"Kustomize renamed {missing} to {other.key.name}, but not here"
        return ""

    def affected(self, changed: Contents) -> Iterable[ObjectKey]:
        return (_any(entry.key) for entry in changed.entries)

    @cached_property
    def _renamable(self) -> dict[ObjectKey, list[Entry]]:
        found: dict[ObjectKey, list[Entry]] = {}
        for contents in self._all_files.values():
            for entry in contents.entries:
                if entry.key.kind in ("ConfigMap", "Secret", *READABLE):
                    found.setdefault(_any(entry.key), []).append(entry)
        return found


def _any(key: ObjectKey) -> ObjectKey:
    """Stands for every object of its kind in its namespace."""
    return key._replace(name=f"any {key.kind}")


def _written_name(entry: Entry) -> str:
    document = entry.document
    return document.written_name if isinstance(document, BuiltDocument) else entry.key.name
