"""A loaded repository, with all that is needed to load the next one at the cost of what changed.

A fault can reach any file: while a service's file is unreadable, say, no Deployment is applied,
as it may be that service's workload. So the files that have a share in a problem are assembled
along with every change, and the result counts only if the change has left their faults alone.
A commit that adds a fault or alters one is assembled whole.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import chain

from reconciler import compat
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.declarations.entry import Contents
from reconciler.declarations.service import Declared
from reconciler.repository.assembling.assemble import Assembler, Notices
from reconciler.repository.incremental.affected_files import AffectedFiles, FileChange
from reconciler.repository.incremental.dependency_graph import DependencyGraph, name_of
from reconciler.repository.mappings import patched, replaced, unequal
from reconciler.repository.reading.reader import Reading
from reconciler.repository.repository import Repository
from reconciler.spec.experiment import run_key


@dataclass(frozen=True)
class LoaderState:
    reading: Reading
    repository: Repository
    graph: DependencyGraph
    faulty: frozenset[str]
    notices: Notices
    assembled: Collection[str]  # the files that it took to get here

    @staticmethod
    def whole(reading: Reading, assembler: Assembler) -> "LoaderState":
        paths = set(reading.files)
        part = AffectedFiles.of(paths, reading.in_order(paths), assembler, reading.elsewhere)
        graph = DependencyGraph().but(part.edges)
        repository = _finished(part.repository, reading, part.notices)
        return LoaderState(reading, repository, graph, part.faulty, part.notices, paths)

    def after(
        self, reading: Reading, assembler: Assembler, has_commit: Callable[[str], bool]
    ) -> "LoaderState | None":
        """None if only assembling everything can tell how far the change reaches."""
        old = self.reading
        if reading.templates != old.templates or reading.listing.build != old.listing.build:
            return None
        changed = set(unequal(old.files, reading.files))
        new = reading.in_order(changed)
        if not changed.isdisjoint(self.faulty) or any(each.problems for each in new.values()):
            return None
        keys = (key for x in assembler.mergers for each in new.values() for key in x.affected(each))
        also = self.graph.needing(map(name_of, keys)) | self.graph.with_lost_pins(has_commit)
        part = FileChange(self.graph, changed, reading.in_order).part(assembler, also | self.faulty)
        return self._with(part, reading) if self._has_same_faults(part, changed) else None

    def _has_same_faults(self, part: AffectedFiles, changed: set[str]) -> bool:
        if part.faulty != self.faulty or _faults(part.repository) != _faults(self.repository):
            return False
        watched = {name for path in self.faulty for name in chain(*self.graph.of(path))}
        edges = (
            each for path in changed for each in (self.graph.of(path), part.edges.get(path)) if each
        )
        return all(watched.isdisjoint(each.claims) for each in edges)

    def _with(self, part: AffectedFiles, reading: Reading) -> "LoaderState":
        """Whatever shares a name with a document of the part is in the part, of any kind."""
        was, new, files = self.repository, part.repository, self.reading.files
        keys = {x.key: x for path in part.paths for x in files.get(path, Contents()).entries}
        services = {
            compat.service_of(entry) or ServiceKey(key.namespace, key.name)
            for key, entry in keys.items()
        }
        added = (
            key for each in services if each in was.services for key in was.services[each].objects
        )
        runs = (run_key(key.namespace, key.name) for key in keys)
        subjects: list[str | ObjectKey] = [*part.paths, *keys]
        notices = patched(self.notices, subjects, part.notices)
        repository = replace(
            new,
            services=patched(was.services, services, _same(was.services, new.services)),
            objects=patched(was.objects, [*keys, *added], new.objects),
            config=patched(was.config, keys, new.config),
            experiments=patched(was.experiments, runs, new.experiments),
        )
        graph = self.graph.but(part.edges, part.paths - part.edges.keys())
        repository = _finished(repository, reading, notices)
        return LoaderState(reading, repository, graph, self.faulty, notices, part.paths)


def with_same_services(state: LoaderState, last: Repository) -> LoaderState:
    """A service that means the same stays the same object, so that nothing takes it for changed."""
    services = state.repository.services
    new = {key: services[key] for key in replaced(last.services, services) if key in services}
    if not replaced(new, same := _same(last.services, new)):
        return state
    repository = replace(state.repository, services=patched(services, (), same))
    return replace(state, repository=repository)


def _finished(repository: Repository, reading: Reading, notices: Notices) -> Repository:
    every = (*chain.from_iterable(notices.values()), *reading.notices())
    return replace(
        repository, built=bool(reading.listing.build), notices=every, fetched=reading.fetched()
    )


def _faults(each: Repository) -> tuple[object, ...]:
    return each.problems, each.broken, each.broken_experiments, each.broken_files


def _same(
    old: Mapping[ServiceKey, Declared], new: Mapping[ServiceKey, Declared]
) -> dict[ServiceKey, Declared]:
    return {
        key: was if (was := old.get(key)) and (was is each or _is_same(was, each)) else each
        for key, each in new.items()
    }


def _is_same(old: Declared, new: Declared) -> bool:
    """As values, a `1` in an analysis would equal `true`."""
    return old == new and old.service.fingerprint == new.service.fingerprint
