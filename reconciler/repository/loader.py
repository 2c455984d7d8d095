"""Loads a repository: what one commit's files ask of one cluster.

A load has two halves. The `Reader` turns files into documents, and an `Assembly` joins those into
services and objects. Both remember their work. After `advance`, the loader keeps a `LoaderState`,
and assembles only the files that a later change affects.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from reconciler.compat.history import Versions
from reconciler.core.files import Files
from reconciler.declarations.entry import Contents, Find
from reconciler.fetching.fetcher import Fetcher
from reconciler.git.history import History
from reconciler.renderers.base import Merger
from reconciler.repository.assembling.assemble import Assembler, Assembly, Earlier, merged
from reconciler.repository.assembling.resolver import Resolver, ServiceCache
from reconciler.repository.incremental.state import LoaderState, with_same_services
from reconciler.repository.reading.nearby_files import with_nearby_files
from reconciler.repository.reading.parse_cache import ParseCache
from reconciler.repository.reading.reader import Reader, Reading, Templates
from reconciler.repository.repository import Repository
from reconciler.repository.resolving.resolve import resolve
from reconciler.spec.reader import read_documents

MAX_PIN_DEPTH = 8  # a pin may name a commit that had a pin of its own
MAX_PINNED_COMMITS = 200
MIN_WASTE = 100  # documents of past states that are kept before any is forgotten


class Loader:
    """With no `cluster`, approvals, orders and pins are checked but not followed.

    With `looks_around`, `root` is one file, and what it names is looked for in the other files.
    Unless its `fetcher` works in the background, a load waits for remote charts and bases.
    """

    def __init__(
        self,
        root: str,
        cluster: str | None,
        history: History | None,
        *,
        looks_around: bool = False,
        parse_cache: ParseCache | None = None,
        fetcher: Fetcher | None = None,
    ) -> None:
        self.root, self.cluster, self._history = root, cluster, history
        self._looks_around = looks_around
        self._fetcher = fetcher or Fetcher(history.remote if history else None)
        self._fetches_seen = 0
        parse = parse_cache.documents if parse_cache else read_documents
        self.reader = Reader(root, parse, self._fetcher)
        self._services = ServiceCache()
        self._versions = history and Versions(history, self._index, partial(resolve, templates={}))
        # The latest, and if that has problems, the last one that had none.
        self._states: list[LoaderState] = []
        self._room = 0  # the count of documents read at which it is time to forget
        self.files_assembled = 0  # by the last `advance`

    def load(self, files: Files, commit: str = "HEAD") -> Repository:
        """`files` are those of `commit`, or were made from them."""
        return self._load(files, commit, self.begin(files))

    def advance(self, files: Files, commit: str) -> Repository:
        """Like `load`, and makes this the state that later ones are compared with.

        Services, objects and notices may come in another order than from a fresh loader.
        """
        earlier, latest = self.begin(files), next(iter(self._states), None)
        self._room -= 1  # what is remembered of the history grows with each commit too
        reading = self._read(files) if self.reader.documents_read < self._room else None
        if latest and reading and reading.templates == latest.reading.templates:
            assembler = self._assembler_of(reading, commit, earlier)
            state = self._changed(reading, assembler) or LoaderState.whole(reading, assembler)
        else:
            self.forget_unused()  # only a whole load shows what is still in use
            state = self.whole(files, commit)
            documents = sum(len(each.entries) or 1 for each in state.reading.files.values())
            self._room = self.reader.documents_read + MIN_WASTE + documents // 4
        if latest:
            state = with_same_services(state, latest.repository)
        sound = [each for each in self._states if not each.repository.problems]
        self._states = [state, *(sound if state.repository.problems else ())]
        self.files_assembled = len(state.assembled)
        return state.repository

    def whole(self, files: Files, commit: str) -> LoaderState:
        """Reads and assembles every file, and notes how they depend on each other."""
        earlier = self.begin(files)
        reading = self._with_nearby_files(self.reader.read(files))
        return LoaderState.whole(reading, self._assembler_of(reading, commit, earlier))

    def contents(self, files: Files) -> Mapping[str, Contents]:
        """What each file holds, and each renderer's output, before they are assembled."""
        self.begin(files)
        reading = self._read(files)
        return merged(reading.in_order(reading.files), reading.mergers())

    def begin(self, files: Files) -> Earlier:
        """Starts a load. The result loads the commits that its pins name."""

        @cache
        def earlier(commit: str, depth: int) -> Repository | None:
            if depth > MAX_PIN_DEPTH or earlier.cache_info().misses > MAX_PINNED_COMMITS:
                return None
            if not (self._history and (then := self._history.resolve(commit))):
                return None
            further = partial(earlier, depth=depth + 1)
            return self._load(self._history.files(then.id), then.id, further)

        if self._versions and self._fetches_seen != self._fetcher.changes:
            self._fetches_seen = self._fetcher.changes
            self._versions.forget()  # a commit that could not be built may now be
        self.reader.context.begin(files)
        return partial(earlier, depth=1)

    def assembler(
        self, templates: Templates, commit: str, earlier: Earlier, mergers: Sequence[Merger] = ()
    ) -> Assembler:
        past = self._versions.since(commit) if self._versions else None
        resolver = Resolver(self._services, templates, past, mergers)
        return Assembler(
            templates.root, self.cluster, resolver, earlier, mergers, templates.problems
        )

    def forget_unused(self) -> None:
        self.reader.forget_unused()
        self._services.age()
        if self._versions:
            self._versions.forget_unused()

    def has_commit(self, commit: str) -> bool:
        return bool(self._history and self._history.resolve(commit))

    def _read(self, files: Files) -> Reading:
        old = self._states[0].reading if self._states else None
        return self._with_nearby_files(self.reader.read(files, old))

    def _with_nearby_files(self, reading: Reading) -> Reading:
        return with_nearby_files(reading) if self._looks_around else reading

    def _assembler_of(self, reading: Reading, commit: str, earlier: Earlier) -> Assembler:
        return self.assembler(reading.templates, commit, earlier, reading.mergers())

    def _load(self, files: Files, commit: str, earlier: Earlier) -> Repository:
        reading = self._read(files)
        assembler = self._assembler_of(reading, commit, earlier)
        if state := self._changed(reading, assembler):
            return state.repository
        assembly = assembler.assembly(reading.in_order(reading.files), reading.elsewhere)
        found = assembly.repository(assembler.resolve, earlier)
        notices = (*found.notices, *reading.notices(), *assembly.taken_from_elsewhere())
        is_built = bool(reading.listing.build)
        return replace(found, built=is_built, notices=notices, fetched=reading.fetched())

    def _changed(self, reading: Reading, assembler: Assembler) -> LoaderState | None:
        tries = (each.after(reading, assembler, self.has_commit) for each in self._states)
        return next(filter(None, tries), None)

    def _index(self, files: Files) -> tuple[Find, frozenset[str]]:
        reading = self._read(files)
        files_read = merged(reading.in_order(reading.files), reading.mergers())
        return Assembly(files_read, self.root, None, reading.elsewhere).indexed(), reading.inputs()
