"""A person's own checkout: its history, and its files as they are now."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar

import pygit2
from pygit2.enums import FileMode

from reconciler.core.errors import BadInput
from reconciler.core.files import Files
from reconciler.git.disk import disk_files, walk
from reconciler.git.history import GIT_ERRORS, History
from reconciler.git.partial import fetch_missing, promisor_of
from reconciler.git.remote import Remote

__all__ = ["Checkout", "create_repository", "disk_files"]

T = TypeVar("T")


class Checkout(History):
    def __init__(self, repository: pygit2.Repository, root: Path, prefix: str) -> None:
        super().__init__(repository)
        self.root = root
        self.prefix = prefix  # from the root to the path that was asked for; "" at the root
        self._promisor = promisor_of(repository)
        if "remote.origin.url" in repository.config:
            self.remote = Remote(repository.config["remote.origin.url"] or "")

    @classmethod
    def find(cls, path: Path) -> "Checkout | None":
        """The checkout that `path` is in. The path itself may have been deleted."""
        for step in (path.absolute(), *path.absolute().parents):
            if step.is_symlink() and (around := cls.find(step.parent)):
                around._refuse_way_out(step)
        path = Path(os.path.realpath(path))  # `resolve` raises on a loop of links
        try:
            start = next(folder for folder in (path, *path.parents) if folder.is_dir())
            found = pygit2.discover_repository(start, True)
            if found is None or (repository := pygit2.Repository(found)).is_bare:
                return None
        except GIT_ERRORS as error:
            raise BadInput(f"cannot open the repository around {path}: {error}") from None
        root = Path(repository.workdir).resolve()
        if not path.is_relative_to(root):
            return None
        return cls(repository, root, "/".join(path.relative_to(root).parts))

    def files(self, commit_id: str, path: str = "") -> Files:
        return self._completing(commit_id, partial(super().files, commit_id, path))

    def read(self, commit_id: str, path: str) -> bytes | None:
        return self._completing(commit_id, partial(super().read, commit_id, path))

    def _completing(self, commit_id: str, read: Callable[[], T]) -> T:
        try:
            return read()
        except BadInput:
            if not self._promisor:
                raise
        fetch_missing(self.root, self._promisor, commit_id)
        return read()

    def working_files(self) -> Files:
        """What `git add --all` would commit: no untracked file that is ignored, no submodule."""
        with self._reading():
            index = self._repository.index
            index.read()
            tracked = {entry.path for entry in index if entry.mode != FileMode.COMMIT}
            inner = {path.rpartition("/")[0] for path in tracked}
            folders = inner.union(*(map(str, PurePosixPath(each).parents) for each in inner))

            def wanted(path: str, is_folder: bool) -> bool:
                if path in (folders if is_folder else tracked):
                    return True
                if is_folder and (self.root / path / ".git").exists():
                    return False
                path = path.encode(errors="replace").decode()  # pygit2 takes only UTF-8
                return not self._repository.path_is_ignored(f"{path}/" if is_folder else path)

            return walk(self.root, wanted)

    def _refuse_way_out(self, link: Path) -> None:
        """A pull request could turn the folder that CI checks into a link to anywhere."""
        with self._reading():
            is_tracked = PurePosixPath(self.prefix, link.name).as_posix() in self._repository.index
        if is_tracked and not Path(os.path.realpath(link)).is_relative_to(self.root):
            raise BadInput(f"{link} is a link out of the repository; commit what it stands for")

    def _unreadable(self, cause: Exception) -> Exception:
        advice = "; it is a partial clone, so clone it without --filter" if self._promisor else ""
        return BadInput(f"cannot read the repository at {self.root}: {cause}{advice}")


def create_repository(directory: Path, *, bare: bool = True) -> None:
    """Make an empty repository whose default branch is main."""
    try:
        pygit2.init_repository(directory, bare=bare, initial_head="main")
    except GIT_ERRORS as error:
        raise BadInput(f"cannot make a repository in {directory}: {error}") from None
