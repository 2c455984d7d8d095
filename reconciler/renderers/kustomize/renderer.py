"""Builds a folder with Kustomize, and reads what it built, one document at a time."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256

from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.files import File
from reconciler.declarations.entry import Contents
from reconciler.declarations.tree import Tree, content_of
from reconciler.renderers.base import BUILT, Merger, RenderContext, Unit
from reconciler.renderers.kustomize import build
from reconciler.renderers.kustomize.encrypted import ciphertexts_in, keys_for, with_keys
from reconciler.renderers.kustomize.inputs import NAMES, BuildInputs, find_inputs
from reconciler.renderers.kustomize.merge import BuildMerger
from reconciler.renderers.kustomize.origin import BuiltDocument, origin_of, without
from reconciler.spec import sops
from reconciler.spec.reader import MAX_DOCUMENTS, Document, read_documents


class Kustomize:
    kind: str | None = None
    markers: tuple[str, ...] = NAMES
    noun = "kustomization"
    prefix = BUILT

    def inputs(self, unit: Unit, tree: Tree, context: RenderContext) -> BuildInputs:
        return find_inputs(
            tree, posixpath.dirname(unit.path), partial(_parse, context), context.fetched
        )

    def render(
        self, unit: Unit, inputs: BuildInputs, context: RenderContext
    ) -> dict[str, Contents]:
        built = context.cached(("build", inputs.id), partial(_run, context, inputs))
        if isinstance(built, Problem):
            raise Invalid(built)
        unwanted = build.unwanted_notes(inputs)
        encrypted = context.cached(("sops", inputs.id), partial(ciphertexts_in, inputs, built))
        # Named by its text, so that a document keeps its name when others come and go.
        return {
            unit.name + sha256(text).hexdigest(): _read(context, text, inputs, unwanted, encrypted)
            for text in built
        }

    def merger(self, units: Sequence[Unit], files: Mapping[str, Contents]) -> Merger:
        return BuildMerger(units[0].path, files)


def _parse(context: RenderContext, path: str, file: File) -> list[Document]:
    return context.cached(
        ("parsed", path, file.id), lambda: read_documents(content_of(path, file), path)
    )


def _written(context: RenderContext, path: str) -> list[Document]:
    try:
        return _parse(context, path, context.files[path]) if path in context.files else []
    except Invalid:
        return []


def _run(context: RenderContext, inputs: BuildInputs) -> list[bytes] | Problem:
    output = build.run(context, inputs)
    if isinstance(output, Problem):
        is_encrypted = sops.MARK in output.message
        return replace(output, message=sops.REFUSAL) if is_encrypted else output
    texts = [text + b"\n" for text in output.removesuffix(b"\n").split(b"\n---\n") if text]
    if len(texts) > MAX_DOCUMENTS:
        message = f"this builds more than {MAX_DOCUMENTS:,} documents; split the build"
        return Problem(Place(inputs.kustomization), message)
    # The builds that are remembered share one copy of each document.
    return [context.cached(("text", text), partial(bytes, text)) for text in texts]


def _read(
    context: RenderContext,
    text: bytes,
    inputs: BuildInputs,
    unwanted: frozenset[str],
    encrypted: Mapping[bytes, sops.Ciphertext],
) -> Contents:
    top = inputs.kustomization
    try:
        documents = context.cached(("output", text), partial(read_documents, text, top))
        origin = documents and inputs.tree.real(origin_of(documents[0], posixpath.dirname(top)))
    except Invalid as error:
        message = f"a built document cannot be read: {error.problems[0].message}"
        return Contents(problems=(Problem(Place(top), message),), unreadable=text)
    path = origin if origin and origin in inputs.files else top
    # The lines of its source may move while its text stays the same.
    version = context.files[path].id if path in context.files else ""
    keys = keys_for(documents[0].value, encrypted) if documents else ""
    version += keys

    def built(document: Document) -> Document:
        value = with_keys(without(unwanted, document.value), encrypted)
        fields = vars(replace(document, value=value, path=path))
        return BuiltDocument(**fields, written=partial(_written, context))

    def check() -> Contents:
        return replace(context.check(list(map(built, documents))), version=version)

    def has_right_lines(known: Contents) -> bool:
        return known.version == version or not (known.problems or known.notices)

    found = context.cached(("checked", text, path, unwanted, keys), check, has_right_lines)
    return found if found.version == version else replace(found, version=version)
