"""The first half of a load: from a commit's files to the documents in each.

A plain file is parsed, and a renderer's output counts as more files, whose names start with a
slash. Given an earlier reading, it parses only the files that changed, and renders only the units
whose inputs did. So nothing after this step has to know where a document came from.
"""

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from reconciler.core import labels
from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.files import File, Files
from reconciler.core.memo import Memo
from reconciler.declarations.entry import Contents, Entry, Find
from reconciler.declarations.tree import Tree, content_of
from reconciler.fetching.fetcher import Fetcher
from reconciler.fetching.sources import Source
from reconciler.render.manifests import WORKLOAD_TEMPLATES, is_template
from reconciler.renderers import BY_KIND, MARKERS, RENDERERS, unit_name
from reconciler.renderers.base import BUILT, Inputs, Merger, RenderContext, Renderer, Unit
from reconciler.repository.mappings import patched, unequal
from reconciler.repository.reading.entries import Read, contents, duplicate, read_file
from reconciler.repository.reading.listing import Listing
from reconciler.spec.controls import FOLDERS
from reconciler.spec.reader import decode

_NOT_A_TEMPLATE = f"skipped: a template is {', '.join(WORKLOAD_TEMPLATES)} or routers/NAME.yaml"


@dataclass(frozen=True)
class Templates:
    """Those in the folder `templates` of `root`."""

    root: str
    texts: Mapping[str, str]
    # Any service may use one that is unreadable, and the built-in one would render something else.
    problems: tuple[Problem, ...] = ()

    @staticmethod
    def read(root: str, files: Files) -> "Templates":
        texts, problems = {}, list[Problem]()
        for name in filter(is_template, files):
            path = posixpath.join(root, "templates", name)
            try:
                texts[name] = decode(content_of(path, files[name]), path).replace("\r\n", "\n")
            except Invalid as error:
                problems += error.problems
        return Templates(root, texts, tuple(problems))


@dataclass(frozen=True)
class RenderedUnit:
    renderer: Renderer[Any]
    unit: Unit
    output: Mapping[str, Contents]
    inputs: Inputs | None = None  # None if they could not be found
    is_final: bool = False  # another try with the same inputs would give the same

    @property
    def not_documents(self) -> frozenset[str]:
        return self.inputs.not_documents - {self.unit.path} if self.inputs else frozenset()


@dataclass(frozen=True)
class Reading:
    listing: Listing
    templates: Templates
    plain: Mapping[str, Contents]  # the listed files
    declaring: Mapping[str, Contents]  # the files with a document that asks for a unit
    units: Mapping[str, RenderedUnit]
    rendered: Mapping[str, Contents]  # what comes of the units, in order
    files: Mapping[str, Contents]  # all that is to be assembled
    elsewhere: Find = field(default=lambda _: None)  # what may be named, but is not among them

    def in_order(self, paths: Collection[str]) -> dict[str, Contents]:
        """Of two documents with one name, the later one is blamed."""
        return _in_order(self.files, self.rendered, paths)

    def mergers(self) -> list[Merger]:
        by_renderer = ((each, [x.unit for x in self._of(each)]) for each in reversed(RENDERERS))
        return [each.merger(units, self.files) for each, units in by_renderer if units]

    def inputs(self) -> frozenset[str]:
        """The files that any rendered document may have been made from."""
        if any(not (each.unit.entry or each.inputs) for each in self.units.values()):
            return frozenset(self.listing.tree.files)
        return frozenset().union(*(x.inputs.paths for x in self.units.values() if x.inputs))

    def fetched(self) -> dict[Source, str]:
        inputs = (each.inputs for each in self.units.values() if each.inputs)
        return {source: digest for each in inputs for source, digest in each.fetched.items()}

    def notices(self) -> Iterator[Problem]:
        for renderer in BY_KIND.values():
            yield from self._unused_folders(renderer)
        for name in self.listing.templates:
            if not is_template(name):
                path = posixpath.join(self.listing.root, "templates", name)
                yield Problem(Place(path), _NOT_A_TEMPLATE)

    def _of(self, renderer: Renderer[Any]) -> list[RenderedUnit]:
        return [each for each in self.units.values() if each.renderer is renderer]

    def _unused_folders(self, renderer: Renderer[Any]) -> Iterator[Problem]:
        units = self._of(renderer)
        if any(file.problems for each in units for file in each.output.values()):
            return  # a fault may hide what uses one
        used = frozenset().union(*(each.inputs.paths for each in units if each.inputs))
        message = f"skipped: no {renderer.kind} names this {renderer.noun}"
        for path in self.listing.markers:
            is_its_own = posixpath.basename(path) in renderer.markers
            if is_its_own and self.listing.tree.real(path) not in used:
                yield Problem(Place(path), message)


class Reader:
    def __init__(self, root: str, parse: Read, fetcher: Fetcher) -> None:
        self._root, self._parse = root, parse
        self._parsed: Memo[tuple[str, str], Contents] = Memo()
        self.context = RenderContext(
            lambda documents: self._counted(contents(documents)), fetcher.get
        )
        self.documents_read = 0  # and so remembered

    def forget_unused(self) -> None:
        self._parsed.age()
        self.context.forget_unused()

    def file(self, path: str, file: File) -> Contents:
        return self._parsed.get(
            (path, file.id), lambda: self._counted(read_file(path, file, self._parse))
        )

    def read(self, files: Files, old: Reading | None = None) -> Reading:
        changed = set(unequal(old.listing.tree.files, files)) if old else set()
        if old and (listing := old.listing.after(files, changed)):
            new = {path: self.file(path, files[path]) for path in changed & listing.documents}
            plain = patched(old.plain, changed, new)
            declaring = patched(old.declaring, changed, _declaring(new))
        else:
            listing = Listing.of(Tree(files), self._root)
            plain = {path: self.file(path, files[path]) for path in listing.documents}
            declaring = _declaring(plain)
        # Only while no path comes or goes do the same names lead to the same inputs.
        edited = changed if old and listing.has_shape_of(old.listing) else None
        render = partial(self._render, listing.tree, old.units if old else {}, edited)

        units: dict[str, RenderedUnit] = {}
        documents, built = plain, dict[str, Contents]()
        if listing.build:
            units[BUILT] = render(*listing.build)
            controls = _controls(plain, self._root)
            built = _without_controls(units[BUILT].output, controls)
            documents = controls | built
            declaring = _declaring(documents)

        declared = _render_declared(_in_order(declaring, built, declaring), render)
        rendered = built | {k: v for each in declared.values() for k, v in each.output.items()}
        not_documents = (path for each in declared.values() for path in each.not_documents)
        broken_links = {each.place.path: Contents(problems=(each,)) for each in listing.problems}
        return Reading(
            listing=listing,
            templates=Templates.read(self._root, listing.templates),
            plain=plain,
            declaring=declaring,
            units=units | declared,
            rendered=rendered,
            files=patched(documents, not_documents, rendered | broken_links),
        )

    def _counted(self, file: Contents) -> Contents:
        self.documents_read += len(file.entries) or 1
        return file

    def _render(
        self,
        tree: Tree,
        earlier: Mapping[str, RenderedUnit],
        edited: set[str] | None,
        renderer: Renderer[Any],
        unit: Unit,
    ) -> RenderedUnit:
        old = earlier.get(unit.name)
        had = old.inputs if old and old.is_final and old.unit == unit else None
        if old and had and edited is not None and edited.isdisjoint(had.paths):
            return old
        inputs = None
        try:
            inputs = renderer.inputs(unit, tree, self.context)
            if old and had and had.id == inputs.id:
                return old
            output = renderer.render(unit, inputs, self.context)
            return RenderedUnit(renderer, unit, output, inputs, is_final=True)
        except Invalid as error:
            problems = _failure(unit, error.problems)
            output = {unit.name: Contents(problems=problems, version=inputs.id if inputs else "")}
            return RenderedUnit(renderer, unit, output, inputs)


def _failure(unit: Unit, problems: tuple[Problem, ...]) -> tuple[Problem, ...]:
    """A failed build has a problem at the file that every service is read from."""
    if unit.entry or (cause := problems[0].place).path == unit.path:
        return problems
    return (
        *problems,
        Problem(Place(unit.path), f"nothing was built; see {cause}", problems[0].fetch),
    )


def _in_order(
    files: Mapping[str, Contents], rendered: Iterable[str], paths: Collection[str]
) -> dict[str, Contents]:
    plain = sorted(path for path in paths if not path.startswith("/"))
    ordered = (*plain, *filter(paths.__contains__, rendered))
    return {path: files[path] for path in ordered if path in files}


def _declaring(files: Mapping[str, Contents]) -> dict[str, Contents]:
    return {
        path: file
        for path, file in files.items()
        for entry in file.entries
        if entry.key.kind in BY_KIND
    }


def _render_declared(
    files: Mapping[str, Contents], render: Callable[[Renderer[Any], Unit], RenderedUnit]
) -> dict[str, RenderedUnit]:
    """A unit that is declared twice, or in a broken file, has only that problem as its output."""
    units: dict[str, RenderedUnit] = {}
    for file in files.values():
        for entry in file.entries:
            if not (name := unit_name(entry.key)):
                continue
            renderer, unit = BY_KIND[entry.key.kind], Unit(name, entry.document.path, entry)
            if (first := units.get(name)) and first.unit.entry:
                output = {name: Contents(problems=(duplicate(entry, first.unit.entry),))}
                units[name] = replace(first, output=output, is_final=False)
            elif file.problems:
                units[name] = RenderedUnit(renderer, unit, {name: Contents(problems=file.problems)})
            else:
                units[name] = render(renderer, unit)
    return units


def _is_control(entry: Entry) -> bool:
    return entry.key.group == labels.GROUP and entry.key.kind in FOLDERS


def _controls(plain: Mapping[str, Contents], root: str) -> dict[str, Contents]:
    """Beside a build, only controls count in their folders: orders/ may be one of its bases."""
    found = {}
    for path, each in plain.items():
        *folders, name = path.removeprefix(f"{root}/").split("/")
        may_be_control = len(folders) == 3 and name not in MARKERS and not each.entries
        if (controls := tuple(filter(_is_control, each.entries))) or may_be_control:
            found[path] = replace(each, entries=controls, notices=())
    return found


def _without_controls(built: Mapping[str, Contents], read: Collection[str]) -> dict[str, Contents]:
    """A control that is listed in the build too counts once."""
    return {
        name: each
        for name, each in built.items()
        if not any(_is_control(entry) and entry.document.path in read for entry in each.entries)
    }
