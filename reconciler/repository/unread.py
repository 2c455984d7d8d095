"""What a repository may still mean to have, in files that are broken or skipped.

Such a file no longer tells what it declared, so its last readable version is asked. That does
not do for a chart or base that has not been fetched: another process may have applied it, and what
has just left Git may have moved into it. So it may hold anything.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from reconciler import compat
from reconciler.core.errors import BadInput
from reconciler.core.files import Files
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.declarations.entry import Contents
from reconciler.git.history import History
from reconciler.renderers import unit_name
from reconciler.renderers.base import BUILT
from reconciler.repository.assembling.experiment_documents import is_experiment
from reconciler.repository.loader import Loader
from reconciler.repository.reading.entries import LFS_POINTER
from reconciler.repository.reading.listing import SKIP_MARKER
from reconciler.repository.repository import Repository
from reconciler.spec.experiment import RUN_KIND

MAX_BROKEN_FILES = 50
MAX_VERSIONS = 50  # of a broken file, that are searched for a readable one
_NAME = re.compile(rb"""\bname["']?\s*:\s*["']?([-.:\w]+)""")
_KIND = re.compile(rb"""\bkind["']?\s*:\s*["']?(\w+)""")
_WORD = re.compile(r"[-*.\w]+")
_SERVICE = "Service"


class Trace(NamedTuple):
    """Of an object. An empty kind or namespace stands for any."""

    kind: str
    namespace: str
    name: str


@dataclass(frozen=True)
class Unread:
    causes: Mapping[str, Mapping[Trace, str]] = field(default_factory=dict)  # by name
    anything: str = ""  # the cause, if nothing tells what it hides
    words: Mapping[str, str] = field(default_factory=dict)  # of broken documents, with the cause
    unfetched: str = ""  # like `anything`, but for the services in `left`
    left: frozenset[ServiceKey] = frozenset()  # they ran beside what is unfetched, so are not in it

    def may_claim(self, route_names: Iterable[str]) -> str:
        """Why a successor for these routes may be among what is broken, if one may."""
        return next(filter(None, map(self.words.get, sorted(route_names))), "")

    def hides(self, key: ServiceKey | ObjectKey) -> str:
        """Why `key` may still be wanted, if it may."""
        kind = key.kind if isinstance(key, ObjectKey) else _SERVICE
        for trace, why in self.causes.get(key.name, {}).items():
            is_there = trace.namespace in ("", key.namespace) or not key.namespace
            if is_there and trace.kind in ("", kind):
                return why
        return self.anything or ("" if key in self.left else self.unfetched)


def route_names(routes: Iterable[Manifest]) -> frozenset[str]:
    """What a service that took them over would have to write too."""
    return frozenset(
        name
        for route in routes
        for name in route.get("hosts") or [dig(route, "ref", "name"), dig(route, "gateway", "name")]
        if name
    )


class TreeState(NamedTuple):
    files: Files
    commit: str


Found = frozenset[Trace] | None  # None if it cannot be told


class Tracer:
    """Remembers what each fault and marker hides, for as long as it lasts."""

    def __init__(self, loader: Loader, history: History) -> None:
        self._loader, self._history = loader, history
        self._known: dict[str | ServiceKey, Found] = {}
        self._left: frozenset[ServiceKey] = frozenset()

    def unread(
        self, repository: Repository, now: TreeState, base: TreeState | None = None
    ) -> Unread:
        """`base` came before `now`. Its markers count only if they were asked about then."""
        known, self._known = self._known, {}
        found: list[tuple[str, Found]] = []
        for marker in () if repository.built else self._markers(now):
            if marker not in known:
                if base and marker in base.files:
                    continue
                known[marker] = self._skipped(marker, now, base)
            self._known[marker] = known[marker]
            found.append((f"{marker} skips its folder", known[marker]))
        words: dict[str, str] = {}
        left, self._left = self._left, frozenset()
        if repository.problems:
            read = self._loader.contents(now.files)
            found += self._faults(repository, read, now, base, known)
            words = {x: why for text, why in _broken(repository, read) for x in _WORD.findall(text)}
            if base and repository.unfetched and self._lacks_the_same(base, read):
                before = self._loader.load(*base).services.keys()
                self._left = frozenset((left | before) - repository.services.keys())
        causes: dict[str, dict[Trace, str]] = {}
        for why, traces in found:
            for trace in traces or ():
                causes.setdefault(trace.name, {}).setdefault(trace, why)
        anything = next((why for why, traces in found if traces is None), "")
        unfetched = (
            f"{x.place.path} names what has not been fetched" for x in repository.unfetched
        )
        return Unread(causes, anything, words, next(unfetched, ""), self._left)

    def _lacks_the_same(self, base: TreeState, read: Mapping[str, Contents]) -> bool:
        before, after = (
            {path: each.version for path, each in files.items() if _is_unfetched(each)}
            for files in (self._loader.contents(base.files), read)
        )
        return before == after and all(after.values())

    def _markers(self, now: TreeState) -> list[str]:
        inside = posixpath.join(self._loader.root, "")
        paths = (path for path in now.files if path.endswith(f"/{SKIP_MARKER}"))
        return [path for path in paths if path.startswith(inside)]

    def _changes(
        self, now: TreeState, base: TreeState | None, path: str | None
    ) -> Iterator[list[TreeState]]:
        """The states before and after each change to `path`, newest first."""
        if base:
            yield [base, now]
        with suppress(BadInput):  # a shallow checkout ends early
            for commit in self._history.log((base or now).commit, path):
                ids = (commit.parents[0] if commit.parents else "", commit.id)
                yield [TreeState(self._history.files(x) if x else {}, x) for x in ids]

    def _skipped(self, marker: str, now: TreeState, base: TreeState | None) -> Found:
        """What was no longer read once it came. A folder that was never deployed hides nothing."""
        changes = self._changes(now, base, marker)
        if not (change := next((x for x in changes if marker not in x[0].files), None)):
            return frozenset()
        folder = marker.removesuffix(SKIP_MARKER)
        before, after = (self._loader.contents(state.files) for state in change)
        inside = {file.id for path, file in change[1].files.items() if path.startswith(folder)}
        paths = (
            path
            for path, file in change[0].files.items()
            if file.id in inside or (path.startswith(folder) and path in change[1].files)
        )
        still_read = {trace for each in after.values() for trace in _traces(each)}
        return frozenset(_declared(before, paths)) - still_read

    def _faults(
        self,
        repository: Repository,
        read: Mapping[str, Contents],
        now: TreeState,
        base: TreeState | None,
        known: dict[str | ServiceKey, Found],
    ) -> Iterator[tuple[str, Found]]:
        broken = {
            path: each for path, each in read.items() if each.problems and not _is_unfetched(each)
        }
        if len(broken) > MAX_BROKEN_FILES:
            yield f"{len(broken)} files are broken", None
            return
        for path, contents in broken.items():
            if path.startswith(BUILT):  # it was printed whole, or nothing at all
                names = (Trace("", *entry.key[2:]) for entry in contents.entries)
                known[path] = frozenset(names) if contents.entries and contents.all_named else None
            elif path not in known:
                known[path] = self._formerly(path, now, base)
            former = self._known[path] = known[path]
            is_lost = former is None or _is_opaque(path, contents, now.files)
            traces = None if is_lost else frozenset(chain(former or (), _traces(contents)))
            yield f"{contents.problems[0].place.path} is broken", traces

        services = [key for key, problem in repository.broken.items() if not problem.fetch]
        new = {key for key in services if key not in known}
        known.update(self._last_read_with(new, now, base).items())
        for key in services:
            traces = self._known[key] = known.get(key) or frozenset()
            yield f"the service {key} is broken", traces | {Trace("", *key)}
        for run in repository.broken_experiments:
            yield f"the experiment {run.name} is broken", frozenset([Trace(*run[1:])])
        # A fault elsewhere withholds these: a duplicate, or the Deployment of a broken service.
        written = {entry.key for each in read.values() for entry in each.entries}
        withheld = written - repository.objects.keys() - repository.successors.keys()
        yield "it is declared, with a fault", frozenset(Trace(*key[1:]) for key in withheld)

    def _formerly(self, path: str, now: TreeState, base: TreeState | None) -> Found:
        """What a broken file, or a renderer's broken output, has declared."""
        traces: set[Trace] = set()
        changes = self._changes(now, base, path if path in now.files else None)
        for before, _ in islice(changes, MAX_VERSIONS):
            if not before.commit:
                break  # the history may have been rewritten
            read = self._loader.contents(before.files)
            if any(map(_is_unfetched, _with_output(read, [path]))):
                break
            traces.update(_declared(read, [path]))
            if not any(each.problems for each in _with_output(read, [path])):
                return frozenset(traces)
        return None

    def _last_read_with(
        self, services: set[ServiceKey], now: TreeState, base: TreeState | None
    ) -> dict[ServiceKey, Found]:
        """What stood in the files of services that are now broken, as they may still need it."""
        found: dict[ServiceKey, Found] = {}
        for before, _ in islice(self._changes(now, base, None), MAX_VERSIONS) if services else ():
            if not before.commit:
                break
            then, read = self._loader.load(*before), self._loader.contents(before.files)
            for key in services - found.keys() - then.broken.keys():
                was = then.services.get(key)
                found[key] = frozenset(_declared(read, was.sources if was else ()))
            if len(found) == len(services):
                break
        return found


def _broken(repository: Repository, read: Mapping[str, Contents]) -> Iterator[tuple[str, str]]:
    """The text of each broken file and broken service, with the cause."""
    for contents in read.values():
        if contents.problems:
            text = contents.unreadable.decode(errors="replace")
            yield text, f"{contents.problems[0].place.path} is broken"
        for entry in contents.entries:
            key = ServiceKey(*entry.key[2:])
            if entry.key.kind == _SERVICE and key in repository.broken:
                yield str(entry.document.value), f"the service {key} is broken"


def _is_unfetched(contents: Contents) -> bool:
    return any(problem.fetch for problem in contents.problems)


def _is_opaque(path: str, contents: Contents, files: Files) -> bool:
    """A broken link, or a file whose text we do not have: anything may have moved into it."""
    has_text = contents.unreadable and not contents.unreadable.startswith(LFS_POINTER)
    return path in files and not has_text


def _with_output(read: Mapping[str, Contents], paths: Iterable[str]) -> Iterator[Contents]:
    for contents in filter(None, map(read.get, paths)):
        yield contents
        for name in filter(None, (unit_name(entry.key) for entry in contents.entries)):
            yield read.get(name, Contents())


def _declared(read: Mapping[str, Contents], paths: Iterable[str]) -> Iterator[Trace]:
    return chain.from_iterable(map(_traces, _with_output(read, paths)))


def _traces(contents: Contents) -> Iterator[Trace]:
    for entry in contents.entries:
        if service := compat.service_of(entry):
            yield Trace(_SERVICE, *service)
        elif is_experiment(entry.key):
            yield Trace(RUN_KIND, entry.key.namespace, entry.key.name)
        else:
            yield Trace(*entry.key[1:])
    if not contents.all_named:
        kinds = {kind.decode() for kind in _KIND.findall(contents.unreadable)}
        kinds = {RUN_KIND if kind == "Experiment" else kind for kind in kinds} or {""}
        for name in set(_NAME.findall(contents.unreadable)):
            yield from (Trace(kind, "", name.decode()) for kind in kinds)
