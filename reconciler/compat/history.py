"""The revisions that a workload has had, from the first parents of a commit."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice

from reconciler.compat import format_of
from reconciler.compat.base import MAX_VERSIONS, Past, ResolveService, Version
from reconciler.core.errors import Invalid
from reconciler.core.files import Files
from reconciler.core.memo import Memo
from reconciler.core.objects import ObjectKey
from reconciler.declarations.entry import Find
from reconciler.git.history import History

# The documents of one state, and the files that any of them may have been built from.
Index = Callable[[Files], tuple[Find, frozenset[str]]]


class Versions:
    """Remembers what it has read, since a commit never changes."""

    def __init__(self, history: History, index: Index, resolve: ResolveService) -> None:
        self._history, self._index, self._resolve = history, index, resolve
        self._versions: Memo[tuple[str, ObjectKey], Version] = Memo()
        self._ids: Memo[tuple[str, str], str] = Memo()

    def forget(self) -> None:
        self._versions = Memo()

    def forget_unused(self) -> None:
        self._versions.age()
        self._ids.age()

    def since(self, start: str) -> Past:
        """Newest first, within a number of commits. One that is absent ends a whole history."""
        tip = cache(partial(self._history.resolve, start))
        indexed = cache(lambda commit: self._index(self._history.files(commit)))

        def walk(key: ObjectKey, commits: int) -> Iterator[Version]:
            last, found = None, tip()
            for commit in islice(self._history.log(found.id) if found else (), commits):
                if not (last and self._still_holds(last, commit.id)):
                    read = partial(_read, key, commit.id, indexed, self._resolve)
                    yield (last := self._versions.get((commit.id, key), read))
                    if last.is_absent:
                        return
                if not commit.parents and last:
                    yield replace(last, declared=None, name=None, is_absent=True)

        return lambda key, commits: islice(walk(key, commits), MAX_VERSIONS)

    def _still_holds(self, version: Version, commit: str) -> bool:
        return all(self._id(commit, x) == self._id(version.commit, x) for x in version.paths)

    def _id(self, commit: str, path: str) -> str:
        def read() -> str:
            file = self._history.files(commit, path).get(path)
            return file.id if file else ""

        return self._ids.get((commit, path), read)


def _read(
    key: ObjectKey,
    commit: str,
    indexed: Callable[[str], tuple[Find, frozenset[str]]],
    resolve: ResolveService,
) -> Version:
    format_ = format_of(key)
    assert format_
    find, paths = indexed(commit)
    try:
        if not (entry := find(key)):
            return Version(commit, paths, is_absent=True)
        paths |= {entry.document.path}
        declared, name = format_.version(entry, find, resolve)
    except Invalid as error:
        return Version(commit, paths.union(each.place.path for each in error.problems))
    return Version(commit, paths | declared.sources, declared, name)
