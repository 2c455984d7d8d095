"""Which files have to be assembled together, so that a change need not touch the others.

Each file has edges: the names that it claims, by declaring or making an object, and the names that
it needs, by looking for one. A name is `namespace/name`, of any kind. That joins more than it must,
never less.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, NamedTuple

from reconciler import compat
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.declarations.entry import Contents, Entry, Find
from reconciler.declarations.lookup import policy_key
from reconciler.declarations.service import Declared
from reconciler.render.attached import attachments, pool_target, targets
from reconciler.repository.assembling.argo_rollouts import ROLLOUT, templates_named_by
from reconciler.repository.assembling.assemble import Resolve
from reconciler.repository.assembling.experiment_documents import (
    experiments_in,
    is_experiment,
    objects_of,
)
from reconciler.repository.assembling.inference_pools import picker_of
from reconciler.repository.assembling.monitors import shown_by, sought_by
from reconciler.repository.assembling.port_rules.check import rules_of
from reconciler.repository.assembling.references import references
from reconciler.repository.mappings import copied
from reconciler.repository.reading.entries import is_template
from reconciler.repository.resolving.analyses import template_problems
from reconciler.routers.common.claims import claims_of
from reconciler.spec.inference_pool import POOL_KIND, pools_named_by
from reconciler.spec.reader import shared
from reconciler.workloads import READABLE

HISTORY = "history"  # needed by a file that may mean something else at each commit
_PIN = "pin"  # needed by every file with a pinned service
_COMMIT = "@"  # starts the name of the commit that it is pinned to
# Each is followed by a namespace, or by nothing for all of them. No file claims these.
_PROXY, _PORTS = "proxy:", "ports:"  # needed by a service with a proxy, and by a policy with ports
_WITHHELD_IF_READ = (*READABLE, "Service", POOL_KIND)


class Edges(NamedTuple):
    """Of one file."""

    claims: tuple[str, ...] = ()  # what it declares or makes, or keeps from being applied
    needs: tuple[str, ...] = ()  # what it looked for, found or not

    def with_mentions(self, file: Contents) -> "Edges":
        """A faulty document is not followed to its end, so any value in it may be a name."""
        names = (f"{x.key.namespace}/{v}" for x in file.entries for v in _values(x.document.value))
        return self._replace(needs=tuple(sorted({*self.needs, *names})))


def _values(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    else:
        yield value


def name_of(key: ObjectKey | ServiceKey) -> str:
    return f"{key.namespace}/{key.name}"


def _places(entry: Entry, declared: Declared | None) -> Iterator[str]:
    metadata = {"namespace": entry.key.namespace, "name": entry.key.name}
    plain = [] if entry.model else [entry.document.value | {"metadata": metadata}]
    return (str(claim.place) for claim in (declared.claims if declared else claims_of(plain)))


@dataclass(frozen=True)
class DependencyGraph:
    edges: Mapping[str, Edges] = field(default_factory=dict)  # by path
    claimers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # paths, by name
    needers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def claiming(self, names: Iterable[str]) -> set[str]:
        return {path for name in set(names) for path in self.claimers.get(name, ())}

    def needing(self, names: Iterable[str]) -> set[str]:
        return {path for name in set(names) for path in self.needers.get(name, ())}

    def of(self, path: str) -> Edges:
        return self.edges.get(path, Edges())

    def with_lost_pins(self, has_commit: Callable[[str], bool]) -> set[str]:
        """A force-push can break a pin without a change to any file."""
        return {
            path
            for path in self.needing([_PIN])
            for name in self.of(path).needs
            if name.startswith(_COMMIT) and not has_commit(name.removeprefix(_COMMIT))
        }

    def checked_with(self, edges: Iterable[Edges]) -> set[str]:
        """The policies that may name the ports of these proxies, and the other way round."""
        others = {_PROXY: _PORTS, _PORTS: _PROXY}
        needs = (name.partition(":") for each in edges for name in each.needs)
        return self.needing(others[a + b] + rest for a, b, rest in needs if a + b in others)

    def closed(self, paths: Iterable[str]) -> set[str]:
        """With every file that claims what one of them claims or needs."""
        found, new = set(), set(paths)
        while new:
            found |= new
            new = self.claiming(name for path in new for part in self.of(path) for name in part)
            new -= found
        return found

    def but(self, edges: Mapping[str, Edges], removed: Iterable[str] = ()) -> "DependencyGraph":
        now = copied(self.edges)
        now |= edges
        gone = [path for path in removed if now.pop(path, None)]
        pairs = [(path, self.of(path), now.get(path, Edges())) for path in (*edges, *gone)]
        return DependencyGraph(
            now,
            _moved(self.claimers, ((path, old.claims, new.claims) for path, old, new in pairs)),
            _moved(self.needers, ((path, old.needs, new.needs) for path, old, new in pairs)),
        )


def _moved(
    index: Mapping[str, tuple[str, ...]],
    moves: Iterable[tuple[str, tuple[str, ...], tuple[str, ...]]],
) -> dict[str, tuple[str, ...]]:
    left, joined = defaultdict(set), defaultdict(list)
    for path, old, new in moves:
        for name in set(old).difference(new):
            left[name].add(path)
        for name in set(new).difference(old):
            joined[name].append(path)
    result = copied(index)
    for name, paths in left.items():
        if rest := tuple(filterfalse(paths.__contains__, result.pop(name))):
            result[name] = rest
    for name, more in joined.items():
        result[name] = (*result.get(name, ()), *more)
    return result


class Notes:
    """Watches one assembly, and then tells the edges of its files."""

    def __init__(self) -> None:
        self._asked: dict[Entry, set[ObjectKey]] = defaultdict(set)

    def resolver(self, resolve: Resolve) -> Resolve:
        def noting(entry: Entry, find: Find, policy_names: Callable[[], list[str]]) -> Declared:
            def every_policy() -> list[str]:
                self._asked[entry].update(map(policy_key, names := policy_names()))
                return names

            return resolve(entry, self._noting(entry, find), every_policy)

        return noting

    def edges(
        self, read: Mapping[str, Contents], services: Iterable[Declared], find: Find
    ) -> dict[str, Edges]:
        declared = {each.entry: each for each in services}
        found = {}
        for path, contents in read.items():
            claims: set[str] = set()
            needs: set[str] = set()
            for entry in contents.entries:
                self._follow(entry, find, needs)
                claims.update(map(name_of, self._claims(entry, declared.get(entry))))
                claims.update(sought_by(entry))
                claims.update(_places(entry, declared.get(entry)))
                needs.update(self._needs(entry, declared.get(entry)))
            found[path] = Edges(tuple(sorted(claims)), tuple(map(shared, sorted(needs))))
        return found

    def _noting(self, entry: Entry, find: Find) -> Find:
        def noting(key: ObjectKey) -> Entry | None:
            self._asked[entry].add(key)
            return find(key)

        return noting

    def _follow(self, entry: Entry, find: Find, needs: set[str]) -> None:
        """The assembly checks these kinds all at once, so each is checked again by itself."""
        if is_template(entry.key):
            list(template_problems([entry], self._noting(entry, find)))
        elif is_experiment(entry.key):
            for each in experiments_in([entry], self._noting(entry, find), ()).sound.values():
                needs.update(name_of(key) for _, key in objects_of(each))

    def _claims(self, entry: Entry, declared: Declared | None) -> Iterator[ObjectKey | ServiceKey]:
        yield entry.key
        if not entry.model:
            metadata = {"namespace": entry.key.namespace, "name": entry.key.name}
            yield from targets(entry.document.value | {"metadata": metadata})
            yield from (each.target for each in references(entry.key, entry.document.value))
            named = pools_named_by(entry.document.value, entry.key.namespace)
            yield from (pool_target(entry.key.namespace, name) for name in named)
            yield from picker_of(entry)
        if entry.key[:2] == ROLLOUT:
            yield from templates_named_by(entry, entry.key.namespace)
        for format_ in compat.FORMATS:
            yield from format_.related(entry)
        if declared:
            yield from (*declared.makes, *declared.objects)
            yield from attachments(declared.service)
        for key in self._asked.get(entry, ()):
            # A template is checked in another way once something includes it.
            if key.kind in _WITHHELD_IF_READ or is_template(entry.key):
                yield key

    def _needs(self, entry: Entry, declared: Declared | None) -> Iterator[str]:
        yield from map(name_of, self._asked.get(entry, ()))
        yield from (_PORTS + rule.pods.namespace for rule in rules_of(entry))
        if declared:
            service = declared.service
            yield from shown_by(service)
            if service.proxy:
                yield from (_PROXY, _PROXY + service.namespace)
            yield from (
                name_of(each.awaited(service.key)) for each in service.after if each.service
            )
            if service.pinned_to:
                yield from (_PIN, _COMMIT + service.pinned_to)
        format_ = compat.format_of(entry.key)
        if format_ and entry.model and format_.needs_history(entry):
            yield HISTORY
