"""Finds the files of a release: in the repository, or among what was fetched."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.files import File
from reconciler.core.objects import digest
from reconciler.declarations.entry import Entry
from reconciler.declarations.tree import BROKEN_LINK, Tree
from reconciler.fetching.sources import ChartSource, Fetched, Source, Unfetched
from reconciler.renderers.base import RenderContext
from reconciler.renderers.helm.dependencies import CHART, Dependency, Named, lacking
from reconciler.renderers.program import MAX_INPUT_BYTES
from reconciler.spec.helm import HelmChart, HelmChartDocument
from reconciler.spec.schema import Location, fault

MAX_FILES = 10_000
TOO_LARGE = f"this chart has more than {MAX_FILES:,} files or {MAX_INPUT_BYTES // 2**20} MiB"


@dataclass(frozen=True)
class HelmRelease:
    name: str
    namespace: str
    spec: HelmChart
    chart: dict[str, str]  # the real path of each of its files, by their names inside it
    values_files: tuple[str, ...]
    files: dict[str, File] = field(repr=False)
    fetched: dict[Source, str]
    unfetched: tuple[Problem, ...]  # with any, the chart is incomplete

    @property
    def place(self) -> Place:
        return Place(self.chart[CHART])

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset(self.files)

    @property
    def not_documents(self) -> frozenset[str]:
        return frozenset(self.values_files)

    @cached_property
    def id(self) -> str:
        ids = {path: file.id for path, file in self.files.items()}
        spec = self.spec.model_dump()
        return digest([self.name, self.namespace, spec, self.chart, self.values_files, ids], 64)

    def problem(self, message: str, place: Place | None = None) -> Problem:
        """Several releases may share a chart."""
        return Problem(place or self.place, f"for {self.namespace}/{self.name}, {message}")

    def path_of(self, source: str) -> str:
        """The file that helm calls `CHART/templates/a.yaml` or `CHART/charts/SUB/templates/...`."""
        name = source.partition("/")[2]
        if name in self.chart or not name.startswith("charts/"):
            return self.chart.get(name, self.place.path)
        # Helm goes by a dependency's name, which need not be that of its folder or archive.
        dependency, _, rest = name.removeprefix("charts/").partition("/")
        inside = [each for each in self.chart if each.startswith("charts/")]
        packed = [x for x in inside if x.startswith(f"charts/{dependency}-") and x.endswith(".tgz")]
        alike = packed or [each for each in inside if each.split("/", 2)[-1] == rest]
        return self.chart[alike[0]] if len(alike) == 1 else self.place.path


def find_release(tree: Tree, entry: Entry, context: RenderContext) -> HelmRelease:
    spec, found = entry.model_as(HelmChartDocument).spec, _Chart(tree, context)
    if spec.path is None:
        assert spec.repository and spec.chart and spec.version
        source = ChartSource(spec.repository, spec.chart, spec.version, spec.digest or "")
        found.add_remote(source, fault(entry.document, ("spec", "chart"), ""))
    else:
        folder = _reach(tree, entry, ("spec", "path"), spec.path)
        found.add_folder(folder, fault(entry.document, ("spec", "path"), ""))
    chart = {name: path for name, (path, _) in found.files.items()}
    values_files = tuple(_values_files(tree, entry))
    files = dict(found.files.values()) | {path: tree.files[path] for path in values_files}
    size = sum(files[path].size for path in (*chart.values(), *values_files))
    if size > MAX_INPUT_BYTES or len(chart) > MAX_FILES:
        raise Invalid(Problem(Place(chart.get(CHART, entry.document.path)), TOO_LARGE))
    remote = found.fetched, tuple(found.unfetched)
    return HelmRelease(
        entry.key.name, entry.key.namespace, spec, chart, values_files, files, *remote
    )


class _Chart:
    """Gathers a chart and its dependencies. A fetched file's path starts with its source."""

    def __init__(self, tree: Tree, context: RenderContext) -> None:
        self._tree, self._context = tree, context
        self.files: dict[str, tuple[str, File]] = {}
        self.fetched: dict[Source, str] = {}
        self.unfetched: list[Problem] = []

    def add_remote(self, source: ChartSource, named_at: Problem) -> None:
        files = found.files if (found := self._fetch(source, named_at)) else {}
        # Its .helmignore was applied when it was packaged, and helm ignores links in an archive.
        kept = (name for name, file in files.items() if name != ".helmignore" and not file.link)
        self._add({name: (f"{source}/{name}", files[name]) for name in kept}, "", ())

    def add_folder(
        self, folder: str, named_at: Problem, inside: str = "", users: tuple[str, ...] = ()
    ) -> None:
        chart = {name: (path, self._tree.files[path]) for name, path in _walk(self._tree, folder)}
        if CHART not in chart:
            message = f"{folder or 'the top folder'} has no {CHART}; name the folder of a chart"
            raise _invalid(named_at, message)
        if folder in users or len(self.files) > MAX_FILES:
            raise _invalid(
                named_at, "this chart depends on itself" if folder in users else TOO_LARGE
            )
        self._add(chart, inside, (*users, folder))

    def _add(self, chart: Named, inside: str, folders: tuple[str, ...]) -> None:
        self.files |= {inside + name: each for name, each in chart.items()}
        for dependency in lacking(chart, self._context):
            self._add_dependency(dependency, f"{inside}charts/{dependency.name}", folders)

    def _add_dependency(self, dependency: Dependency, name: str, folders: tuple[str, ...]) -> None:
        source, named_at = dependency.source, dependency.named_at
        if isinstance(source, ChartSource):
            if found := self._fetch(source, named_at):
                self.files[f"{name}-{source.version}.tgz"] = (str(source), found.archive)
            return
        is_relative = folders and not source.startswith("/")
        if not is_relative or (folder := self._tree.real(source, folders[-1])) is None:
            raise _invalid(named_at, "file:// must lead from the chart to one in this repository")
        self.add_folder(folder, named_at, f"{name}/", folders)

    def _fetch(self, source: ChartSource, named_at: Problem) -> Fetched | None:
        if isinstance(found := self._context.fetched(source), Unfetched):
            self.unfetched.append(found.at(named_at))
            return None
        self.fetched[source] = found.digest
        return found


def _invalid(named_at: Problem, message: str) -> Invalid:
    return Invalid(Problem(named_at.place, named_at.message + message))


def _values_files(tree: Tree, entry: Entry) -> Iterator[str]:
    for index, text in enumerate(entry.model_as(HelmChartDocument).spec.values_files):
        location = ("spec", "valuesFiles", index)
        if (path := _reach(tree, entry, location, text)) in tree.folders:
            raise Invalid(fault(entry.document, location, "this is a folder; name a file"))
        yield path


def _reach(tree: Tree, entry: Entry, location: Location, text: str) -> str:
    written = posixpath.join(posixpath.dirname(entry.document.path), text).lstrip("/")
    if (path := tree.real(written)) is not None:
        return path
    if "://" in text:  # not quoted, as a URL may hold a token
        message = "this is remote; commit a copy of it, or name a chart by `repository`"
    elif (tidy := posixpath.normpath(written)).partition("/")[0] == "..":
        message = "this path leads out of the repository; commit a copy of what it names"
    elif None in tree.links(written).values():
        message = BROKEN_LINK
    else:
        message = f"the repository has no {tidy[:200]!r}; add it, or correct the path"
    raise Invalid(fault(entry.document, location, message))


def _walk(tree: Tree, top: str) -> Iterator[tuple[str, str]]:
    """Links are followed here, so that helm is given none."""
    pending: list[tuple[str, tuple[str, ...]]] = [("", (top,))]
    count = 0
    while pending:
        inside, trail = pending.pop()
        for name in sorted(tree.folders.get(trail[-1], ())):
            place = Place(posixpath.join(trail[-1], name))
            if (count := count + 1) > MAX_FILES:
                raise Invalid(Problem(Place(posixpath.join(top, CHART)), TOO_LARGE))
            if (real := tree.real(name, trail[-1])) is None:
                raise Invalid(Problem(place, BROKEN_LINK))
            if real in trail:
                raise Invalid(Problem(place, "this leads round in a circle of links; remove one"))
            if real in tree.folders:
                pending.append((f"{inside}{name}/", (*trail, real)))
            else:
                yield inside + name, real
