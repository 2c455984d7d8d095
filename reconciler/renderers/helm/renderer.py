"""Renders a release with the real program, and reads what it printed like one file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from reconciler.core import labels
from reconciler.core.errors import Invalid, Place, Problem
from reconciler.declarations.entry import Contents
from reconciler.declarations.tree import Tree, content_of
from reconciler.renderers.base import Merger, RenderContext, Unit
from reconciler.renderers.helm.chart_copy import Copy, Folder, packed
from reconciler.renderers.helm.dependencies import CHART
from reconciler.renderers.helm.determinism import on_another_day, require_same
from reconciler.renderers.helm.errors import explained
from reconciler.renderers.helm.inputs import HelmRelease, find_release
from reconciler.renderers.helm.merge import ChartMerger
from reconciler.renderers.helm.output import documents_in
from reconciler.renderers.program import ProgramFailed, ProgramLimits, find_program, write_new
from reconciler.spec.helm import KIND
from reconciler.spec.hook_annotations import refuse_hook
from reconciler.spec.reader import Document
from reconciler.spec.sops import is_encrypted
from reconciler.spec.writer import dump

MAX_SECONDS = 20.0  # for one run, so that a slow chart leaves time for the others
MAX_SECONDS_IN_ALL = 300.0

_NO_HELM = "rendering this needs helm on the PATH; install it: https://helm.sh/docs/intro/install/"

_ENCRYPTED = (
    "these values are SOPS ciphertext, and the chart cannot be checked or planned without them; "
    "move the secret ones to an encrypted Secret, and give its name to the chart"
)


class Helm:
    kind: str | None = KIND
    markers: tuple[str, ...] = (CHART,)
    noun = "chart"
    prefix = "/charts/"

    def inputs(self, unit: Unit, tree: Tree, context: RenderContext) -> HelmRelease:
        assert unit.entry, "a renderer with a kind is given its document"
        return find_release(tree, unit.entry, context)

    def render(
        self, unit: Unit, inputs: HelmRelease, context: RenderContext
    ) -> dict[str, Contents]:
        if inputs.unfetched:
            raise Invalid(*inputs.unfetched)
        printed = context.cached(("release", inputs.id), partial(_render, context, inputs))
        return {unit.name: replace(printed, version=unit.path)}  # which is among its users' sources

    def merger(self, units: Sequence[Unit], files: Mapping[str, Contents]) -> Merger:
        return ChartMerger(units, files)


def _render(context: RenderContext, release: HelmRelease) -> Contents:
    for path in release.values_files:
        if is_encrypted(content_of(path, release.files[path])):
            return Contents(problems=(release.problem(_ENCRYPTED, Place(path)),))
    copy = Copy(release)
    if isinstance(first := _run(context, release, copy.chart), Problem):
        return Contents(problems=(first,))
    if isinstance(second := _run(context, release, on_another_day(copy.chart)), Problem):
        return Contents(problems=(second,))
    try:
        documents = documents_in(first, release)
        for document in documents:
            _check(document)
        if second != first:
            require_same(documents, documents_in(second, release))
    except Invalid as error:
        return Contents(problems=error.problems)
    found = context.check(documents)
    return replace(found, notices=(*found.notices, *copy.notices))


def _run(context: RenderContext, release: HelmRelease, chart: Folder) -> bytes | Problem:
    if not (program := find_program("helm")):
        raise Invalid(Problem(release.place, _NO_HELM))
    values = [content_of(path, release.files[path]) for path in release.values_files]
    values.append(dump(release.spec.values).encode())

    def write(root: Path) -> None:
        for name, content in chart.items():
            write_new(root / "chart" / name, packed(content))
        for index, content in enumerate(values):
            write_new(root / f"values/{index}.yaml", content)

    spec = release.spec
    command = [
        *(program, "template", release.name, "./chart", "--include-crds"),
        f"--namespace={release.namespace}",
        *(f"--values=values/{index}.yaml" for index in range(len(values))),
        *(f"--api-versions={each}" for each in spec.api_versions),
        *([f"--kube-version={spec.kube_version}"] if spec.kube_version else []),
    ]
    helm = context.program(
        "helm", ProgramLimits(MAX_SECONDS_IN_ALL, MAX_SECONDS, "split the chart")
    )
    output = helm.run(command, write, "", release.place)
    return explained(output.words, release, chart) if isinstance(output, ProgramFailed) else output


def _check(document: Document) -> None:
    refuse_hook(document, f"leave the chart's out with `skipHooks: true` in its {KIND}")
    match document.value:
        case {"apiVersion": labels.API_VERSION, "kind": kind} if kind == KIND:
            raise Invalid(document.problem(f"a chart cannot hold a {KIND}; make it a dependency"))
