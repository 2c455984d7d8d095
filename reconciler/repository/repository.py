"""What one state of a repository asks of one cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from reconciler.core.errors import Problem, Unreachable
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey
from reconciler.declarations.entry import Entry
from reconciler.declarations.lookup import route_key
from reconciler.declarations.service import Declared
from reconciler.fetching.sources import Source
from reconciler.repository.mappings import replaced, unequal
from reconciler.spec.experiment import Experiment
from reconciler.workloads import IN_PLACE


@dataclass(frozen=True)
class Repository:
    services: Mapping[ServiceKey, Declared] = field(default_factory=dict)
    objects: Mapping[ObjectKey, Manifest] = field(default_factory=dict, repr=False)
    config: Mapping[ObjectKey, Entry] = field(default_factory=dict, repr=False)
    broken: Mapping[ServiceKey, Problem] = field(default_factory=dict)
    # Both by the key of the ExperimentRun.
    experiments: Mapping[ObjectKey, Experiment] = field(default_factory=dict, repr=False)
    broken_experiments: Mapping[ObjectKey, Problem] = field(default_factory=dict)
    broken_files: Mapping[str, Problem] = field(default_factory=dict)
    problems: tuple[Problem, ...] = ()
    notices: tuple[Problem, ...] = ()
    built: bool = False  # by a renderer, so its documents are not the text of any file
    fetched: Mapping[Source, str] = field(default_factory=dict)  # with the digest of each

    @cached_property
    def unfetched(self) -> tuple[Problem, ...]:
        return tuple(each for each in self.problems if each.fetch)

    def require_reached(self) -> None:
        """For a caller that missed something here, and would conclude that it does not exist."""
        for problem in self.unfetched:
            if problem.may_pass:
                raise Unreachable(str(problem))

    @property
    def is_empty(self) -> bool:
        has_workloads = self.services or self.broken or self.experiments or self.broken_experiments
        return not (has_workloads or self._has_more_than_namespaces)

    @cached_property
    def _has_more_than_namespaces(self) -> bool:
        return any(key.kind != "Namespace" for key in self.objects)

    def changed_since(self, before: "Repository") -> frozenset[ServiceKey | ObjectKey]:
        """The services, objects and experiments that were added, changed, broken or removed."""
        return frozenset(
            [
                *replaced(before.services, self.services),  # a Loader keeps what is the same
                *unequal(before.broken, self.broken),
                *replaced(before.objects, self.objects),  # as values, `1` would equal `true`
                *unequal(before.experiments, self.experiments),
                *unequal(before.broken_experiments, self.broken_experiments),
            ]
        )

    def declares(self, key: ServiceKey | ObjectKey) -> bool:
        if isinstance(key, ServiceKey):
            return key in self.services
        return key in self.experiments or self.declaration_of(key) is not None

    @cached_property
    def successors(self) -> dict[ObjectKey, list[ServiceKey]]:
        """The services that read or adopt each object, which may have been a plain one."""
        found: dict[ObjectKey, list[ServiceKey]] = {}
        for key, declared in self.services.items():
            taken = {(declared.base or declared).workload.key}
            if source := declared.service.adopt:
                taken |= {source.key(key.namespace)}
                taken |= declared.makes
            if pool := declared.service.pool_ref:
                taken.update(pool.keys(key.namespace))
            for each in taken:
                found.setdefault(each, []).append(key)
        return found

    def keeps_workload(self, key: ObjectKey) -> bool:
        """It runs in place, and is a plain object here or some service's."""
        return key.kind in IN_PLACE and (key in self.objects or key in self.successors)

    @cached_property
    def other_services(self) -> frozenset[ObjectKey]:
        """Charts' Services are taken over in place, so that they keep their addresses."""
        services = (each.service for each in self.services.values())
        return frozenset(ObjectKey.of(other) for each in services for other in each.other_services)

    def problem_of(self, service: ServiceKey, sources: frozenset[str]) -> Problem | None:
        """What freezes a service that was last read from `sources`."""
        if service in self.broken:
            return self.broken[service]
        if service in self.services:
            # What it no longer finds, such as its ConfigMap, may be in what is left of a file.
            gone = sources - self.services[service].sources
            if lost := sorted(gone & self.broken_files.keys()):
                return self.broken_files[lost[0]]
            return self.unfetched[0] if gone and self.unfetched else None  # or have moved there
        own = [each for each in self.problems if each.place.path in sources]
        own += (self.broken_files[path] for path in sorted(sources & self.broken_files.keys()))
        unbuilt = self.problems if self.built and not self.services else ()
        return next(iter(own or unbuilt), None)

    def declaration_of(self, live: ObjectKey) -> ObjectKey | None:
        """Only the cluster knows which kinds have no namespace, so those match by name."""
        if live.namespace:
            return live if live in self.objects else None
        return self._without_namespace.get(live)

    @cached_property
    def _without_namespace(self) -> dict[ObjectKey, ObjectKey]:
        return {key._replace(namespace=""): key for key in self.objects}

    @cached_property
    def borrowers(self) -> dict[ObjectKey, list[ServiceKey]]:
        """The services that split each of the user's own routes."""
        found: dict[ObjectKey, list[ServiceKey]] = {}
        for key, declared in self.services.items():
            for ref in filter(None, (route.ref for route in declared.service.routes)):
                found.setdefault(route_key(key.namespace, ref.kind, ref.name), []).append(key)
        return found
