"""Finds the files that a build can reach, and refuses a build that would reach for more.

Whatever names other files is handed to Kustomize as we read it, so it sees what we checked.
A remote base is checked in the same way within its own repository, and then becomes a folder.
"""

import copy
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.files import File
from reconciler.core.objects import dig, digest
from reconciler.declarations.tree import BROKEN_LINK, Tree
from reconciler.fetching.sources import Fetched, Source, Unfetched
from reconciler.renderers.kustomize.remote import remote_base
from reconciler.renderers.program import MAX_INPUT_BYTES
from reconciler.spec.reader import Document, read_documents
from reconciler.spec.scalars import suggest
from reconciler.spec.schema import Location, fault
from reconciler.spec.writer import dump_documents

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
MAX_DEPTH = 50
MAX_REMOTE = 100

Parse = Callable[[str, File], list[Document]]
Fetch = Callable[[Source], Fetched | Unfetched]


def _split(text: str) -> list[str]:
    return text.split()


_HELM = _split("helmCharts helmGlobals helmChartInflationGenerator")
_BASES = _split("resources bases components")
_PLUGINS = _split("generators transformers validators")
_GENERATED = _split("files.* envs.* env")
_FILES = [
    *_split("crds.* configurations.* openapi.path replacements.*.path"),
    *_split("patches.*.path patchesJson6902.*.path patchesStrategicMerge.*"),
    *(f"{kind}Generator.*.{each}" for kind in ("configMap", "secret") for each in _GENERATED),
]
_PLAIN_LIST = _split("apiVersion kind metadata resources")
# A field that a later Kustomize adds might fetch something, so only these are let through.
_FIELDS = {
    *(*_PLAIN_LIST, *_BASES, *_PLUGINS, *(each.partition(".")[0] for each in _FILES)),
    *_split("namePrefix nameSuffix namespace commonLabels labels commonAnnotations images"),
    *_split("imageTags replicas vars sortOptions generatorOptions buildMetadata"),
}
_BUILT_IN: dict[str, list[str]] = {  # with the fields in which each names files
    "ConfigMapGenerator": _GENERATED,
    "SecretGenerator": _GENERATED,
    "PatchTransformer": ["path"],
    "PatchJson6902Transformer": ["path"],
    "PatchStrategicMergeTransformer": ["paths.*"],
    "ReplacementTransformer": ["replacements.*.path"],
    "ValueAddTransformer": ["targetFilePath"],
    **{
        f"{name}Transformer": []
        for name in _split(
            "Annotations Hash ImageTag Label Namespace Prefix PrefixSuffix ReplicaCount Suffix"
        )
    },
}
_REMOTE = re.compile(r"\s*([a-z][\w+.-]*:\S|[\w.-]+@[\w.-]+[:/]|github\.com[:/])", re.IGNORECASE)


@dataclass
class BuildInputs:
    kustomization: str
    tree: Tree = field(repr=False)
    files: dict[str, File] = field(default_factory=dict)
    links: dict[str, str | None] = field(default_factory=dict)
    checked: dict[str, list[Any]] = field(default_factory=dict, repr=False)  # in place of the text
    secret: set[str] = field(default_factory=set)  # the files that Secrets are generated from
    fetched: dict[Source, str] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        ids = {path: file.id for path, file in self.files.items()}
        return digest([self.kustomization, ids, self.links], 64)

    @cached_property
    def paths(self) -> frozenset[str]:
        return frozenset([*self.files, *self.links])

    @property
    def not_documents(self) -> frozenset[str]:
        return frozenset()  # beside a build, only controls are read


def kustomizations(tree: Tree, folder: str) -> list[str]:
    paths = (posixpath.join(folder, name) for name in NAMES)
    return [path for path in paths if path in tree.files]


def find_inputs(tree: Tree, folder: str, parse: Parse, fetch: Fetch) -> BuildInputs:
    walk = _Walk(tree, parse, fetch, BuildInputs(kustomizations(tree, folder)[0], tree))
    walk.folder(folder, None, 0)
    if walk.unfetched:
        raise Invalid(*walk.unfetched)
    for path in walk.verbatim & walk.inputs.checked.keys():
        message = "this file steers the build, so it cannot also be generated from; use a copy"
        raise Invalid(Problem(Place(path), message))
    return walk.inputs


def _at(value: Any, pattern: str, at: Location = ()) -> Iterator[tuple[Location, str]]:
    """The texts at a pattern such as `patches.*.path`. Like Kustomize, it ignores case."""
    step, _, rest = pattern.partition(".")
    if not step:
        if isinstance(value, str) and value:
            yield at, value
    elif step == "*" and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _at(item, rest, (*at, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            if key.casefold() == step.casefold():
                yield from _at(item, rest, (*at, key))


def _is_inline(text: str) -> bool:
    return ("\n" in text or text.startswith("{")) and not _REMOTE.match(text)


def _leads_out(folder: str, text: str) -> bool:
    return posixpath.normpath(posixpath.join(folder, text)).partition("/")[0] in ("", "..")


class _Walk:
    """`user` is the folder whose plugins are being listed, or None among ordinary resources."""

    def __init__(self, tree: Tree, parse: Parse, fetch: Fetch, inputs: BuildInputs) -> None:
        self.tree, self.parse, self.fetch, self.inputs = tree, parse, fetch, inputs
        self.unfetched: list[Problem] = []  # going on lets the others be fetched meanwhile
        self.verbatim: set[str] = set()
        self._seen: set[tuple[str, str | None]] = set()
        self.size = 0

    def folder(self, folder: str, user: str | None, depth: int) -> None:
        for name in kustomizations(self.tree, folder):
            self.inputs.links |= self.tree.links(name)
            if not (path := self.tree.real(name)) or path not in self.tree.files:
                raise Invalid(Problem(Place(name), BROKEN_LINK))
            documents = self.parse(path, self._add(path))[:1]  # Kustomize reads no further
            values = self.inputs.checked.setdefault(
                path, [copy.deepcopy(d.value) for d in documents]
            )
            for document, value in zip(documents, values, strict=False):
                _check_fields(document, user)
                self._files(document, _FILES, folder)
                for name in _BASES:
                    for at, text in _at(document.value, f"{name}.*"):
                        if user is None and _REMOTE.match(text):
                            value[at[0]][at[1]] = self._remote(document, at, text, folder, depth)
                        else:
                            self._base(document, at, text, folder, user, depth)
                for name in _PLUGINS:
                    for at, text in _at(document.value, f"{name}.*"):
                        if _is_inline(text):
                            value[at[0]][at[1]] = self._inline(document, at, text, folder)
                        else:
                            self._base(document, at, text, folder, folder, depth)

    def _base(
        self, document: Document, at: Location, text: str, folder: str, user: str | None, depth: int
    ) -> None:
        path = self._reach(document, at, text, folder)
        if (path, user) in self._seen:
            return
        self._seen.add((path, user))
        if path in self.tree.folders:
            if not kustomizations(self.tree, path):
                raise Invalid(fault(document, at, f"{text} has no kustomization.yaml; add one"))
            if depth >= MAX_DEPTH:
                raise Invalid(fault(document, at, f"bases nest more than {MAX_DEPTH} deep"))
            self.folder(path, user, depth + 1)
        elif user is None:
            self._add(path)
        else:
            plugins = self.parse(path, self._add(path))
            self.inputs.checked[path] = [self._plugin(each, user) for each in plugins]

    def _remote(self, document: Document, at: Location, text: str, folder: str, depth: int) -> str:
        """Returns the path to write in its place."""
        try:
            base = remote_base(text)
        except ValueError as error:
            raise Invalid(fault(document, at, str(error))) from None
        if isinstance(found := self.fetch(base.source), Unfetched):
            self.unfetched.append(found.at(fault(document, at, "")))
            return ""
        tree = Tree(found.files)
        if (path := tree.real(base.path)) is None or not kustomizations(tree, path):
            message = f"{base.source} has no kustomization.yaml in {base.path or 'its top folder'}"
            raise Invalid(fault(document, at, message))
        if depth >= MAX_DEPTH or len(self.inputs.fetched) >= MAX_REMOTE:
            message = f"bases nest more than {MAX_DEPTH} deep, or more than {MAX_REMOTE} are remote"
            raise Invalid(fault(document, at, message))
        self.inputs.fetched[base.source] = found.digest
        inputs = BuildInputs("", tree, fetched=self.inputs.fetched)
        inner = _Walk(tree, self.parse, self.fetch, inputs)
        inner.size = self.size

        def from_here(problem: Problem) -> Problem:
            place = fault(document, at, f"in {base.source}, {problem}")
            return replace(place, fetch=problem.fetch)

        try:
            inner.folder(path, None, depth + 1)
        except Invalid as error:
            raise Invalid(*map(from_here, error.problems)) from None
        self.unfetched += map(from_here, inner.unfetched)
        self._take(inner, top := f".remote/{found.digest}/")
        return posixpath.relpath(f"/{top}{path}", f"/{folder}")

    def _take(self, other: "_Walk", top: str) -> None:
        ours, theirs = self.inputs, other.inputs
        ours.files |= {top + path: file for path, file in theirs.files.items()}
        ours.links |= {top + path: f"{top}{target}" for path, target in theirs.links.items()}
        ours.checked |= {top + path: values for path, values in theirs.checked.items()}
        ours.secret |= {top + path for path in theirs.secret}
        self.verbatim |= {top + path for path in other.verbatim}
        self.size = other.size

    def _inline(self, document: Document, at: Location, text: str, folder: str) -> str:
        try:
            plugins = read_documents(text.encode(), document.path)
            # The first line keeps Kustomize from taking the text for a URL if it cannot use it.
            return "---\n" + dump_documents([self._plugin(each, folder) for each in plugins])
        except Invalid as error:
            raise Invalid(fault(document, at, error.problems[0].message)) from None

    def _plugin(self, document: Document, folder: str) -> Any:
        kind = str(dig(document.value, "kind"))
        if dig(document.value, "apiVersion") != "builtin" or kind not in _BUILT_IN:
            message = f"{kind[:80]!r} is a plugin, and plugins are never run; commit its output"
            raise Invalid(fault(document, ("kind",), message))
        self._files(document, _BUILT_IN[kind], folder)
        return document.value

    def _files(self, document: Document, patterns: list[str], folder: str) -> None:
        for pattern in patterns:
            for at, text in _at(document.value, pattern):
                if pattern == "patchesStrategicMerge.*" and _is_inline(text):
                    if _leads_out(folder, text):  # a patch that is unusable is tried as a path
                        raise Invalid(fault(document, at, "move this patch to a file of its own"))
                    continue
                if pattern.endswith("files.*") and text.count("=") == 1:
                    text = text.partition("=")[2]
                if (path := self._reach(document, at, text, folder)) in self.tree.folders:
                    raise Invalid(fault(document, at, f"{text} is a folder; name a file"))
                self._add(path)
                self.verbatim.add(path)
                if pattern.startswith("secret") or document.value.get("kind") == "SecretGenerator":
                    self.inputs.secret.add(path)

    def _reach(self, document: Document, at: Location, text: str, folder: str) -> str:
        # Kustomize tidies a path before it follows the links in it.
        written = posixpath.normpath(posixpath.join(folder, text))
        if _REMOTE.match(text):  # not quoted, as a URL may hold a token
            message = "this is remote, and only a base can be; commit a copy of it"
        elif not text.isprintable():
            message = "a path cannot hold a line break or a control character"
        elif _leads_out(folder, text):
            message = "this path leads out of the repository; commit a copy of what it names"
        elif (path := self.tree.real(written)) is not None:
            self.inputs.links |= self.tree.links(written)
            return path
        elif None in self.tree.links(written).values():
            message = BROKEN_LINK
        else:
            shown = written.partition("=")[0][:200]  # a literal may have been put among the files
            message = f"the repository has no {shown}; add it, or correct the path"
        raise Invalid(fault(document, at, message))

    def _add(self, path: str) -> File:
        if path not in self.inputs.files:
            self.inputs.files[path] = self.tree.files[path]
            self.size += self.tree.files[path].size
        if self.size > MAX_INPUT_BYTES:
            message = f"the build reads more than {MAX_INPUT_BYTES // 2**20} MiB; split it"
            raise Invalid(Problem(Place(self.inputs.kustomization), message))
        return self.inputs.files[path]


def _check_fields(document: Document, user: str | None) -> None:
    if not isinstance(document.value, dict):
        raise Invalid(document.problem("a kustomization must be a mapping of fields"))

    def among(name: str, known: list[str] | set[str]) -> bool:
        return any(name.casefold() == each.casefold() for each in known)

    for name in document.value:
        if among(name, _HELM):
            message = "Helm charts are never inflated; commit the output of `helm template`"
        elif not among(name, _FIELDS):
            message = f"unknown field; {suggest(name, sorted(_FIELDS))}"
        elif user is not None and not among(name, _PLAIN_LIST):
            # It could rewrite a transformer's paths after they were checked.
            message = "a folder of transformers or generators may only list them in `resources`"
        else:
            continue
        raise Invalid(fault(document, (name,), message))
