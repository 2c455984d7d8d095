"""Loads two states for a plan, without the files that mean the same in both.

A plan runs in a new process, so the dependency graph of an earlier run is taken from the parse
cache. An unchanged file may still be broken, which a plan must say. So only the graph of a sound
state is kept. A renderer's output may hold Secrets and is never cached, so a repository that has
any is loaded whole.
"""

import json
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass

from reconciler.core.files import Files
from reconciler.declarations.entry import Contents
from reconciler.declarations.tree import Tree
from reconciler.fetching.fetcher import Fetcher
from reconciler.git.history import History
from reconciler.renderers import unit_name
from reconciler.repository.claimants import Claimants
from reconciler.repository.incremental.affected_files import AffectedFiles, FileChange
from reconciler.repository.incremental.dependency_graph import DependencyGraph, Edges
from reconciler.repository.loader import Loader
from reconciler.repository.mappings import unequal
from reconciler.repository.pruning import FEWEST_SERVICES
from reconciler.repository.reading.listing import Listing
from reconciler.repository.reading.parse_cache import ParseCache
from reconciler.repository.reading.reader import Templates
from reconciler.repository.repository import Repository

MIN_FILES = 50  # fewer are loaded in no time, and leave nothing on the disk


@dataclass(frozen=True)
class _Survey:
    """A state that had no problems."""

    ids: Mapping[str, str]  # of its documents, by path
    template_ids: Mapping[str, str]
    templates: Mapping[str, str]
    graph: DependencyGraph


@dataclass(frozen=True)
class _Side:
    commit: str
    listing: Listing
    ids: Mapping[str, str]


class Comparer:
    def __init__(
        self,
        root: str,
        cluster: str,
        history: History,
        parse_cache: ParseCache | None,
        fetcher: Fetcher | None = None,
    ) -> None:
        self.loader = Loader(root, cluster, history, parse_cache=parse_cache, fetcher=fetcher)
        self._parse_cache = parse_cache

    def compare(self, base: Files, commit: str, head: Files) -> tuple[Repository, Repository]:
        """`base` are the files of `commit`, and `head` those of the working tree."""
        loader, before, after = self.loader, self._side(base, commit), self._side(head, "HEAD")
        if not self._parse_cache or before.listing.build or len(before.ids) < MIN_FILES:
            return loader.load(base, commit), loader.load(head)
        # Another repository may have the same root, but hardly the same first document.
        name = json.dumps([loader.root, loader.cluster, min(before.ids)]).encode()
        with self._parse_cache.opened():
            survey = _restored(self._parse_cache.get(name))
            if survey and (parts := self._parts(survey, before, after)):
                if survey.ids != before.ids and not _has_conflicts(parts[0].repository):
                    edges = {**survey.graph.edges, **parts[0].edges}
                    self._parse_cache.put(name, _stored(before, survey.templates, edges))
                return parts[0].repository, parts[1].repository
            whole = loader.whole(base, commit)
            found, reading = whole.repository, whole.reading
            if not (found.problems or reading.units or _has_conflicts(found)):
                stored = _stored(before, reading.templates.texts, whole.graph.edges)
                self._parse_cache.put(name, stored)
            return found, loader.load(head)

    def load_earlier(self, files: Files, commit: str) -> Repository:
        """All of a third state, such as the one that is still stable."""
        with (
            self._parse_cache.opened()
            if self._parse_cache and len(files) >= MIN_FILES
            else nullcontext()
        ):
            return self.loader.load(files, commit)

    def _side(self, files: Files, commit: str) -> _Side:
        listing = Listing.of(Tree(files), self.loader.root)
        return _Side(commit, listing, {path: files[path].id for path in sorted(listing.documents)})

    def _parts(
        self, survey: _Survey, before: _Side, after: _Side
    ) -> tuple[AffectedFiles, AffectedFiles] | None:
        """Of the same files, so that neither has what the other merely left out."""
        paths = self._always_included(survey.graph)
        while True:
            if not (old := self._part(survey, before, paths)):
                return None
            if not (new := self._part(survey, after, old.paths)):
                return None
            if (paths := new.paths) == old.paths:
                return None if _needs_the_whole(old.repository, new.repository) else (old, new)

    def _always_included(self, graph: DependencyGraph) -> set[str]:
        """Two services, so that the part is seldom empty, and pins that lead nowhere here."""
        services = [path for path, edges in graph.edges.items() if edges.needs]
        return {*services[:1], *services[-1:], *graph.with_lost_pins(self.loader.has_commit)}

    def _part(
        self, survey: _Survey, side: _Side, including: Collection[str]
    ) -> AffectedFiles | None:
        loader, listing, files = self.loader, side.listing, side.listing.tree.files
        if listing.build or listing.problems or _ids(listing.templates) != survey.template_ids:
            return None

        def read(paths: Collection[str]) -> dict[str, Contents]:
            return {x: loader.reader.file(x, files[x]) for x in sorted(paths) if x in side.ids}

        changed = set(unequal(survey.ids, side.ids))
        if not all(map(_is_plain_and_sound, read(changed).values())):
            return None
        templates = Templates(loader.root, survey.templates)
        assembler = loader.assembler(templates, side.commit, loader.begin(files))
        part = FileChange(survey.graph, changed, read).part(assembler, including)
        return None if part.faulty or part.repository.problems else part


def _is_plain_and_sound(file: Contents) -> bool:
    return not (file.problems or any(unit_name(entry.key) for entry in file.entries))


def _has_conflicts(repository: Repository) -> bool:
    return any(Claimants(repository).conflicts())


def _needs_the_whole(old: Repository, new: Repository) -> bool:
    """Only the whole can be empty, or tell whether most of it is removed."""
    removed = sum(not new.declares(key) for key in new.changed_since(old))
    return old.is_empty or new.is_empty or removed >= FEWEST_SERVICES


def _ids(files: Files) -> dict[str, str]:
    return {path: file.id for path, file in files.items()}


def _stored(side: _Side, templates: Mapping[str, str], edges: Mapping[str, Edges]) -> object:
    documents = [(path, file_id, *edges[path]) for path, file_id in side.ids.items()]
    return documents, _ids(side.listing.templates), templates


def _restored(
    stored: tuple[list[list[str]], dict[str, str], dict[str, str]] | None,
) -> _Survey | None:
    if stored is None:
        return None
    documents, template_ids, templates = stored
    edges = {path: Edges(tuple(claims), tuple(needs)) for path, _, claims, needs in documents}
    ids = {path: file_id for path, file_id, *_ in documents}
    return _Survey(ids, template_ids, templates, DependencyGraph().but(edges))
