"""What the loader relies on in every renderer. A new one adds an example here."""

from typing import NamedTuple

import pytest

from reconciler.declarations.tree import Tree
from reconciler.renderers import RENDERERS
from reconciler.repository.loader import Loader
from tests.support.charts import helm_folder
from tests.support.documents import OURS, SHOP, config_map, configured_pod, document, service, text
from tests.support.files import files_of
from tests.support.programs import KUSTOMIZE, programs

pytestmark = pytest.mark.program

SOURCE = "unit/templates/source.yaml"
DOCUMENTS = [service(template=configured_pod()), config_map(a="one")]


class Example(NamedTuple):
    program: object  # gives the folder that has it
    files: dict  # that make the renderer print what is in SOURCE


EXAMPLES = {
    "Helm": Example(
        helm_folder,
        {
            "release.yaml": text(document(OURS, "HelmChart", "shop", spec={"path": "unit"})),
            "unit/Chart.yaml": "apiVersion: v2\nname: unit\nversion: 1.0.0\n",
        },
    ),
    "Kustomize": Example(
        lambda: programs(KUSTOMIZE), {"kustomization.yaml": f"resources: [{SOURCE}]"}
    ),
}


@pytest.fixture(params=RENDERERS, ids=lambda each: type(each).__name__)
def renderer(request):
    return request.param


@pytest.fixture
def texts(renderer, monkeypatch):
    example = EXAMPLES[type(renderer).__name__]
    monkeypatch.setenv("PATH", str(example.program()))
    return example.files | {SOURCE: text(DOCUMENTS), "README.md": "unrelated"}


@pytest.fixture
def loader():
    return Loader("", "default", None)


def setting(repository):
    assert repository.problems == ()
    return repository.services[SHOP].config_content["ConfigMap/settings"]["data"]["a"]


def test_its_inputs_are_found_without_its_program_and_suffice(renderer, texts, loader, monkeypatch):
    (rendered,) = loader.reader.read(files_of(texts)).units.values()
    unit = rendered.unit
    assert rendered.renderer is renderer
    assert all(name.startswith(renderer.prefix) for name in (unit.name, *rendered.output))

    def inputs(texts):
        return renderer.inputs(unit, Tree(files_of(texts)), loader.reader.context)

    paths = inputs(texts).paths
    assert "README.md" not in paths
    only = {path: texts[path] for path in {*paths, unit.path}}
    assert setting(Loader("", "default", None).load(files_of(only))) == "one"
    monkeypatch.setenv("PATH", "")
    assert inputs(only).id == inputs(texts).id
    for path in paths:
        assert inputs(texts | {path: f"# edited\n{texts[path]}"}).id != inputs(texts).id


def test_it_runs_again_only_when_an_input_changes(texts, loader, monkeypatch):
    assert setting(loader.advance(files_of(texts), "")) == "one"
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        for more in ({"README.md": "edited"}, {"NOTES.md": "added"}):
            assert setting(loader.advance(files_of(texts | more), "")) == "one"
            assert loader.files_assembled == 0
    edited = texts | {SOURCE: texts[SOURCE].replace("one", "two")}
    assert setting(loader.advance(files_of(edited), "")) == "two"


def test_a_missing_program_is_tried_again(texts, loader, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        (problem,) = loader.advance(files_of(texts), "").problems
    assert "on the PATH" in problem.message
    assert setting(loader.advance(files_of(texts), "")) == "one"


def test_a_broken_input_freezes_the_services_that_came_from_it(texts, loader):
    sources = loader.advance(files_of(texts), "").services[SHOP].sources
    broken = loader.advance(files_of(texts | {SOURCE: "{{ a: ["}), "")
    assert broken.problem_of(SHOP, sources).place.path in texts
