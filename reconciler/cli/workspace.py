"""The documents at a path on disk."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from reconciler.core.errors import BadInput, Problem
from reconciler.core.files import File, Files
from reconciler.declarations.tree import Tree
from reconciler.fetching.fetcher import Fetcher
from reconciler.git.checkout import Checkout, disk_files
from reconciler.repository.loader import Loader


@dataclass(frozen=True)
class Workspace:
    top: Path
    root: str  # the path that was asked for, from `top`
    files: Files
    checkout: Checkout | None
    one_file: bool = False

    @staticmethod
    def at(path: Path) -> "Workspace":
        """What Git ignores is read from the disk, since it was asked for by name."""
        if not path.exists():
            raise BadInput(f"{path} does not exist")
        if checkout := Checkout.find(path):
            files = checkout.working_files()
            if Tree(files).real(checkout.prefix) is not None:
                return Workspace(checkout.root, checkout.prefix, files, checkout, path.is_file())
        if path.is_dir():
            return Workspace(path, "", disk_files(path), None)
        # By its whole path, since an approval counts only in its own folder.
        top, *parts = path.parent.resolve().parts
        name = "/".join([*parts, path.name])
        file = File(name, path.stat().st_size, path.read_bytes)
        return Workspace(Path(top), name, {name: file}, None, one_file=True)

    def loader(self, cluster: str | None, fetch_timeout: float) -> Loader:
        fetcher = Fetcher(self.checkout.remote if self.checkout else None, seconds=fetch_timeout)
        return Loader(
            self.root, cluster, self.checkout, looks_around=self.one_file, fetcher=fetcher
        )

    def located(self, problem: Problem) -> Problem:
        """With a path that leads to the file from where the command was run."""
        path = self.top / problem.place.path
        if not os.path.lexists(path):
            return problem  # one of our built-in files
        path, here = path.absolute(), Path.cwd()
        shown = path.relative_to(here) if path.is_relative_to(here) else path
        return replace(problem, place=replace(problem.place, path=str(shown)))
