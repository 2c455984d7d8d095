"""What the loader asks of a renderer.

A renderer turns files into documents, in three steps. `inputs` finds every file that a unit needs,
asking the context for those from elsewhere. `render` makes the documents from those inputs alone,
and the loader keeps them for as long as the inputs stay the same. `merger` then fits them in with
the rest of the repository.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

from reconciler.core.files import Files
from reconciler.core.memo import Memo
from reconciler.core.objects import ObjectKey
from reconciler.declarations.entry import Contents, Entry, Find
from reconciler.declarations.service import Declared
from reconciler.declarations.tree import Tree
from reconciler.fetching.sources import Fetched, Source, Unfetched
from reconciler.renderers.program import Program, ProgramLimits
from reconciler.spec.reader import Document

BUILT = "/built/"  # the name of the unit that is the whole path

T = TypeVar("T")


@dataclass(frozen=True)
class Unit:
    """One thing to render: a document of the renderer's kind, or else the whole path."""

    name: str  # starts with a slash, so that no file has it
    path: str  # the file that asks for it
    entry: Entry | None = None


class Inputs(Protocol):
    @property
    def id(self) -> str:
        """Inputs with the same id give the same output."""

    @property
    def paths(self) -> frozenset[str]:
        """The files and links whose content matters."""

    @property
    def not_documents(self) -> frozenset[str]:
        """Those of `paths` that must not be read as plain documents too."""

    @property
    def fetched(self) -> Mapping[Source, str]:
        """The digest of each that came from elsewhere."""


class RenderContext:
    """What a loader lends to the renderers, which keep no state of their own."""

    def __init__(
        self,
        check: Callable[[list[Document]], Contents],
        fetch: Callable[[Source], Fetched | Unfetched],
    ) -> None:
        self.check = check  # as the documents of a plain file are checked
        self._fetch = fetch
        self._memo: Memo[Hashable, Any] = Memo()
        self.begin({})

    def begin(self, files: Files) -> None:
        """Starts the load of one commit, which includes the commits that it is pinned to."""
        self.files = files  # what problems point into
        self._programs: dict[str, Program] = {}

    def program(self, name: str, limits: ProgramLimits) -> Program:
        """Its runs in one load share their time."""
        return self._programs.setdefault(name, Program(name, limits))

    def fetched(self, source: Source) -> Fetched | Unfetched:
        return self.cached(source, lambda: self._fetch(source), lambda x: isinstance(x, Fetched))

    def cached(
        self, key: Hashable, make: Callable[[], T], valid: Callable[[T], bool] = lambda _: True
    ) -> T:
        return cast(T, self._memo.get(key, make, valid))

    def forget_unused(self) -> None:
        self._memo.age()


class Merger:
    """Fits a renderer's output in with the other documents. By default, it changes nothing.

    Its methods may be given only the files that a change affects. Those include every file with
    an object of the same name as one of theirs, or that `find` has been asked for.
    """

    def files(self, files: Mapping[str, Contents]) -> Mapping[str, Contents]:
        return files

    def service(self, resolve: Callable[[Find], Declared], entry: Entry, find: Find) -> Declared:
        return resolve(find)

    def withheld(
        self, index: Mapping[ObjectKey, Entry], withheld: Collection[ObjectKey]
    ) -> Iterable[ObjectKey]:
        """What must not be applied, given that `withheld` are not."""
        return ()

    def affected(self, changed: Contents) -> Iterable[ObjectKey]:
        """Keys besides its own: a service that asked `find` for one is resolved again."""
        return ()


InputsT = TypeVar("InputsT", bound=Inputs)


class Renderer(Protocol[InputsT]):
    # The kind of our document that asks for a unit. With None, a marker at the top of the path
    # asks for it, and its output takes the place of the plain documents.
    kind: str | None
    markers: tuple[str, ...]  # the names of the files that make a folder this renderer's
    noun: str  # what it calls such a folder
    prefix: str  # of the names of its units

    def inputs(self, unit: Unit, tree: Tree, context: RenderContext) -> InputsT:
        """Raises Invalid if one is missing or refused."""

    def render(self, unit: Unit, inputs: InputsT, context: RenderContext) -> dict[str, Contents]:
        """By names that start with the unit's. A fault in one freezes only what depends on it.

        Raises Invalid where another try may succeed, such as for a missing program, or for what
        has not been fetched.
        """

    def merger(self, units: Sequence[Unit], files: Mapping[str, Contents]) -> Merger:
        """`files` are all of the repository's, with the output of `units`."""
