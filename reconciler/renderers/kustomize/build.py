"""Gives Kustomize a copy of its inputs, and asks it to note where each document came from."""

import posixpath
from functools import partial
from pathlib import Path
from typing import Any

from reconciler.core.errors import Invalid, Place, Problem
from reconciler.declarations.tree import content_of
from reconciler.renderers.base import RenderContext
from reconciler.renderers.kustomize.encrypted import for_a_generator
from reconciler.renderers.kustomize.errors import safe_words
from reconciler.renderers.kustomize.inputs import BuildInputs
from reconciler.renderers.kustomize.origin import NOTES, ORIGINS
from reconciler.renderers.program import ProgramFailed, ProgramLimits, find_program, write_new
from reconciler.spec.writer import dump_documents

MAX_SECONDS = 60.0


def run(context: RenderContext, inputs: BuildInputs) -> bytes | Problem:
    """The output, or the fault in the inputs. Raises Invalid where another try may succeed."""
    place = Place(inputs.kustomization)
    folder = posixpath.dirname(place.path)
    kustomize = context.program(
        "kustomize", ProgramLimits(MAX_SECONDS, MAX_SECONDS, "split the build")
    )
    output = kustomize.run(_command(place), partial(_write, inputs), folder, place)
    if isinstance(output, ProgramFailed):
        return Problem(place, f"kustomize: {safe_words(output.words, inputs)}")
    return output


def unwanted_notes(inputs: BuildInputs) -> frozenset[str]:
    """The annotations that are in the output only because we asked for origins."""
    asked = [option for each in inputs.checked[_top(inputs)] for option in _build_metadata(each)]
    return frozenset(note for option, note in NOTES.items() if option not in asked)


def _build_metadata(kustomization: Any) -> list[Any]:
    asked = kustomization.get("buildMetadata")
    return asked if isinstance(asked, list) else []


def _top(inputs: BuildInputs) -> str:
    return inputs.links.get(inputs.kustomization) or inputs.kustomization


def _command(place: Place) -> list[str]:
    for name, verb in (("kustomize", "build"), ("kubectl", "kustomize")):
        if found := find_program(name):
            return [found, verb, "."]
    message = (
        "building this needs kustomize or kubectl on the PATH; install one: "
        "https://kubectl.docs.kubernetes.io/installation/kustomize/"
    )
    raise Invalid(Problem(place, message))


def _write(inputs: BuildInputs, root: Path) -> None:
    for path, file in inputs.files.items():
        if (values := inputs.checked.get(path)) is None:
            content = content_of(path, file)
            content = for_a_generator(content, path) if path in inputs.secret else content
        else:
            if path == _top(inputs):
                values = [v | {"buildMetadata": [*_build_metadata(v), ORIGINS]} for v in values]
            content = dump_documents(values).encode()
        write_new(root / path, content)
    for path, target in inputs.links.items():
        assert target is not None, "a broken link was refused"
        (root / target).parent.mkdir(parents=True, exist_ok=True)
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).symlink_to(root / target)
