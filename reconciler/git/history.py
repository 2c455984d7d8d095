"""Reading commits and their files, from a clone or from a person's checkout."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import pygit2
from pygit2.enums import FileMode

from reconciler.core.errors import BadInput
from reconciler.core.files import File, Files
from reconciler.git.commits import Commit
from reconciler.git.folder import Folder
from reconciler.git.remote import Remote

# pygit2 maps libgit2's error codes onto all of these.
GIT_ERRORS = (pygit2.GitError, KeyError, ValueError, OSError)

MAX_ENTRIES = 500_000  # a few small trees that name each other can stand for billions of files
_LAST_SECOND = 253_402_300_799  # of the year 9999, where datetime ends


class History(ABC):
    remote: Remote | None = None  # where it came from

    def __init__(self, repository: pygit2.Repository) -> None:
        self._repository = repository
        self._folders: dict[str, Folder] = {}  # as each was last listed

    def resolve(self, revision: str) -> Commit | None:
        """The commit that an id, a short id, a name or a form such as `main~2` stands for."""
        try:
            return describe(self._repository.revparse_single(revision).peel(pygit2.Commit))
        except GIT_ERRORS:
            return None

    def files(self, commit_id: str, path: str = "") -> Files:
        """Every file at or under `path`, by its path from the root."""
        path = _from_root(path)
        with self._reading():
            top = _entry(self._commit(commit_id), path)
            if isinstance(top, pygit2.Blob):
                return {path: self._file(top.id, top.filemode == FileMode.LINK)}
            files: dict[str, File] = {}
            pending = [(top.id, path)] if isinstance(top, pygit2.Tree) else []
            entries, listed = 0, {}
            while pending:
                tree_id, at = pending.pop()
                folder = listed[at] = self._folder(tree_id, at)
                files.update(folder.files)
                pending += ((oid, name) for name, oid in reversed(folder.folders.items()))
                entries += len(folder)
                if entries > MAX_ENTRIES:
                    raise BadInput(
                        f"{path or 'the root'} of commit {commit_id[:12]} holds more than "
                        f"{MAX_ENTRIES:,} files and folders; use a smaller repository"
                    )
            self._folders = self._folders | listed if path else listed
            return files

    def read(self, commit_id: str, path: str) -> bytes | None:
        with self._reading():
            entry = _entry(self._commit(commit_id), _from_root(path))
            return entry.data if isinstance(entry, pygit2.Blob) else None

    def log(self, commit_id: str, path: str | None = None) -> Iterator[Commit]:
        """First parents, newest first; with a path, only the commits that changed it."""
        with self._reading():
            commit: pygit2.Commit | None = self._commit(commit_id)
            while commit is not None:
                parent = self._commit(str(commit.parent_ids[0])) if commit.parent_ids else None
                if path is None or _version(commit, path) != _version(parent, path):
                    yield describe(commit)
                commit = parent

    def descends(self, commit_id: str, ancestor: str) -> bool:
        """By any parent. False for the same commit, and for one that is not here."""
        try:
            return self._repository.descendant_of(commit_id, ancestor)
        except GIT_ERRORS:
            return False

    @abstractmethod
    def _unreadable(self, cause: Exception) -> Exception:
        """The error to raise for an object that is missing or damaged."""

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except GIT_ERRORS as error:
            raise self._unreadable(error) from None

    def _commit(self, commit_id: str) -> pygit2.Commit:
        return self._repository[commit_id].peel(pygit2.Commit)

    def _folder(self, tree_id: pygit2.Oid, path: str) -> Folder:
        last = self._folders.get(path) or Folder(path)
        if last.id == tree_id:
            return last
        return last.changed_to(self._repository[tree_id].peel(pygit2.Tree), self._file)

    def _file(self, blob_id: pygit2.Oid, link: bool) -> File:
        _, size = self._repository.odb.read_header(blob_id)  # a blob's `size` would inflate it
        return File(str(blob_id), size, partial(self._content, blob_id), link)

    def _content(self, blob_id: pygit2.Oid) -> bytes:
        with self._reading():
            return self._repository[blob_id].read_raw()


def describe(commit: pygit2.Commit) -> Commit:
    def text(raw: bytes) -> str:
        try:
            return raw.decode(commit.message_encoding or "utf-8", "replace")
        except (LookupError, UnicodeError):
            return raw.decode("utf-8", "replace")

    return Commit(
        id=str(commit.id),
        parents=tuple(map(str, commit.parent_ids)),
        author=text(commit.author.raw_name),
        email=text(commit.author.raw_email),
        time=datetime.fromtimestamp(min(max(commit.commit_time, 0), _LAST_SECOND), UTC),
        message=text(commit.raw_message),
    )


def _from_root(path: str) -> str:
    normal = posixpath.normpath(path.strip("/"))
    return "" if normal == "." else normal


def _entry(commit: pygit2.Commit, path: str) -> pygit2.Object | None:
    entry: pygit2.Object = commit.tree
    for name in filter(None, path.split("/")):
        if not isinstance(entry, pygit2.Tree) or name not in entry:
            return None
        entry = entry[name]
    return entry


def _version(commit: pygit2.Commit | None, path: str) -> tuple[pygit2.Oid, int] | None:
    path = _from_root(path)
    entry = None if commit is None else _entry(commit, path)
    if entry is None:
        return None
    return entry.id, entry.filemode if path else FileMode.TREE
