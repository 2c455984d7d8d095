import base64
import json
import socket
import subprocess
import tempfile

import pygit2
import pytest

from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.git.checkout import Checkout
from reconciler.renderers import program
from reconciler.renderers.kustomize import build
from reconciler.repository.loader import Loader
from reconciler.spec.reader import read_documents
from tests.support.files import Link, files_of
from tests.support.programs import KUSTOMIZE, programs

pytestmark = pytest.mark.program

TOP = "prod/kustomization.yaml"
SHOP, CART = ServiceKey("default", "shop"), ServiceKey("default", "cart")
POD = "{spec: {containers: [{name: app, image: 'app:v1', envFrom: [{configMapRef: {name: env}}]}]}}"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: hunter2}\n"
GENERATOR = "configMapGenerator: [{name: env, literals: [A=b]}]\n"


def ours(kind, name, *spec):
    head = f"apiVersion: reconciler.dev/v1beta1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:\n"
    return head + "".join(f"  {line}\n" for line in spec)


def service(name, replicas=2):
    return ours("Service", name, f"replicas: {replicas}", f"template: {POD}")


def builtin(kind, rest):
    return f"{{apiVersion: builtin, kind: {kind}, metadata: {{name: t}}, {rest}}}"


def repo(top="", more=None):
    return {
        "base/kustomization.yaml": "resources: [services.yaml]\n",
        "base/services.yaml": f"{service('shop')}---\n{service('cart')}",
        TOP: f"resources: [../base]\n{top}",
    } | (more or {})


def load(texts, loader=None):
    return (loader or Loader("prod", "default", None)).load(files_of(texts))


def container(repository):
    assert repository.problems == ()
    return repository.services[SHOP].service.template["spec"]["containers"][0]


@pytest.fixture(autouse=True)
def builds(tmp_path, monkeypatch):
    """Puts the real program on the PATH. Returns the files that each run of it was given."""
    monkeypatch.setenv("PATH", str(programs(KUSTOMIZE)))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    runs, execute = [], program.run_limited

    def noting(command, scratch, *rest):
        root = scratch / "repository"
        runs.append({str(p.relative_to(root)) for p in root.rglob("*") if p.is_file()})
        return execute(command, scratch, *rest)

    monkeypatch.setattr(program, "run_limited", noting)
    yield runs
    assert list(tmp_path.glob("reconciler-*")) == []


@pytest.mark.parametrize("name", ["kustomization.yaml", "kustomization.yml", "Kustomization"])
def test_an_overlay_is_built_from_only_the_files_that_it_names(name, builds):
    texts = repo("images: [{name: app, newTag: v2}]", {"prod/unlisted.yaml": service("other")})
    texts[f"prod/{name}"] = texts.pop(TOP)
    repository = load(texts)
    assert (repository.built, set(repository.services)) == (True, {SHOP, CART})
    assert container(repository)["image"] == "app:v2"
    assert builds == [set(texts) - {"prod/unlisted.yaml"}]


def test_kubectl_will_do(monkeypatch):
    monkeypatch.setenv("PATH", str(programs("kubernetes-client")))
    assert container(load(repo("images: [{name: app, newTag: v2}]")))["image"] == "app:v2"


def test_a_missing_program_is_named_and_not_remembered(monkeypatch, tmp_path):
    loader = Loader("prod", None, None)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        (problem,) = load(repo(), loader).problems
    assert str(problem).startswith(f"{TOP}:1:1: building this needs kustomize or kubectl")
    assert load(repo(), loader).problems == ()


@pytest.mark.parametrize("metadata", ["", "buildMetadata: [originAnnotations, managedByLabel]"])
def test_the_documents_are_those_of_a_plain_build(metadata, tmp_path):
    texts = repo(
        f"""{GENERATOR}{metadata}
generatorOptions: {{disableNameSuffixHash: true}}
components: [../part]
secretGenerator: [{{name: s, files: [key=key.bin], envs: [s.env]}}]
patchesStrategicMerge:
- patch.yaml
- '{{apiVersion: v1, kind: ConfigMap, metadata: {{name: env}}, data: {{B: c}}}}'
transformers: [../labels, "{builtin("PatchTransformer", "path: three.yaml")}"]
""",
        {
            "part/kustomization.yaml": "kind: Component\nresources: [map.yaml]",
            "part/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: m},"
            ' data: {a: "x\\n---\\ny\\n\\n", b: "no"}}',
            "labels/kustomization.yaml": "resources: [t.yaml]",
            "labels/t.yaml": builtin(
                "LabelTransformer",
                "labels: {a: b}, fieldSpecs: [{path: metadata/labels, create: true}]",
            ),
            "prod/key.bin": "\0\1",
            "prod/s.env": "A=b",
            "prod/patch.yaml": ours("Service", "shop", "replicas: 5"),
            "prod/three.yaml": ours("Service", "cart", "replicas: 3"),
        },
    )
    for path, text in texts.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    plain = subprocess.run(["kustomize", "build", tmp_path / "prod"], capture_output=True).stdout
    repository = load(texts)
    assert repository.problems == ()
    built = [
        *repository.objects.values(),
        *(s.entry.document.value for s in repository.services.values()),
    ]
    assert built == [each.value for each in read_documents(plain, "")]


def test_building_does_not_change_a_revision():
    copied = """replacements:
- source: {name: shop, fieldPath: metadata.annotations}
  targets:
  - select: {name: shop}
    fieldPaths: [spec.template.metadata.annotations]
    options: {create: true}
commonAnnotations: {a: b}"""
    annotated = service("shop").replace("{spec:", "{metadata: {annotations: {a: b}}, spec:")
    for top, plain in (("", service("shop")), (copied, annotated)):
        built, read = load(repo(top)), load({"prod/shop.yaml": plain})
        assert built.services[SHOP].service.revision == read.services[SHOP].service.revision


NAME_REFERENCE = """nameReference:
- kind: ConfigMap
  fieldSpecs:
  - group: reconciler.dev
    kind: Service
    path: spec/template/spec/containers/envFrom/configMapRef/name
"""
WORKLOAD = f"""{ours("Service", "shop", "workloadRef: {name: shop}")}---
{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: shop}}, spec: {{template: {POD}}}}}"""


@pytest.mark.parametrize(
    ("top", "more"),
    [
        ("generatorOptions: {disableNameSuffixHash: true}", {}),
        ("configurations: [names.yaml]", {"prod/names.yaml": NAME_REFERENCE}),
        ("", {"base/services.yaml": WORKLOAD}),
    ],
)
def test_a_generated_config_map_reaches_the_pods(top, more):
    repository = load(repo(GENERATOR + top, more))
    name = container(repository)["envFrom"][0]["configMapRef"]["name"]
    assert ObjectKey("", "ConfigMap", "default", name) in repository.objects
    assert repository.services[SHOP].config_content == {f"ConfigMap/{name}": {"data": {"A": "b"}}}


@pytest.mark.parametrize(
    "top", ["", "namePrefix: p-\ngeneratorOptions: {disableNameSuffixHash: true}"]
)
def test_a_reference_that_kustomize_did_not_rename_breaks_its_service(top):
    assert load(repo(GENERATOR.replace("env", "env-2") + top)).problems == ()
    repository = load(repo(GENERATOR + top))
    assert (repository.services, len(repository.broken)) == ({}, 2)
    problem = repository.problems[0]
    assert str(problem).startswith("base/services.yaml:6:3: spec.template: Kustomize renamed")
    assert "disableNameSuffixHash" in problem.message


def test_only_a_change_to_its_inputs_costs_a_build(builds):
    loader = Loader("prod", None, None)
    first = load(repo(), loader)
    loader.forget_unused()
    load(repo("", {"README.md": "new", "base/unlisted.yaml": ""}), loader)
    assert len(builds) == 1
    loader.forget_unused()
    changed = {"base/services.yaml": f"{service('shop', 3)}---\n{service('cart')}"}
    second = load(repo("", changed), loader)
    assert second.services[SHOP].service.replicas == 3
    assert second.services[CART].entry is first.services[CART].entry
    assert second.services[CART].service is first.services[CART].service


@pytest.mark.parametrize("spec", ["replicas: many", "policy: missing"])
def test_an_error_in_a_document_is_at_its_source_and_spares_the_others(spec):
    loader = Loader("prod", None, None)
    for padding in (0, 3):
        text = "#\n" * padding + f"{service('shop')}---\n"
        text += ours("Service", "shop-2", spec, f"template: {POD}")
        repository = load(repo("namePrefix: p-", {"base/services.yaml": text}), loader)
        (problem,) = repository.problems
        assert str(problem.place) == f"base/services.yaml:{12 + padding}:3"
        assert "Kustomize" not in problem.message
        assert [key.name for key in repository.services] == ["p-shop"]
        assert [key.name for key in repository.broken] == ["p-shop-2"]


def test_an_error_that_a_patch_brings_says_so():
    patch = {"prod/p.yaml": ours("Service", "shop", "replicas: many")}
    (problem,) = load(repo("patches: [{path: p.yaml}]", patch)).problems
    assert str(problem.place) == "base/services.yaml:5:3"
    assert problem.message.endswith("(in what Kustomize built from this)")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"base/services.yaml": "a: [b"}, "did not find expected"),
        ({"base/kustomization.yaml": "resources: [../prod]"}, "cycle detected"),
        ({"prod/Kustomization": "resources: []"}, "multiple kustomization files under: prod"),
        ({TOP: "resources: [../base/services.yaml]"}, "'base/services.yaml' is not in or below"),
    ],
)
def test_a_failed_build_freezes_every_service(more, words, tmp_path):
    before, after = load(repo()), load(repo("", more))
    (problem,) = after.problems
    assert words in problem.message
    assert str(tmp_path) not in problem.message
    assert (after.services, after.objects) == ({}, {})
    for key, declared in before.services.items():
        assert after.problem_of(key, declared.sources) == problem


def patching(patch):
    return (
        f"resources: [s.yaml]\npatches: [{{target: {{kind: Secret}}, patch: {json.dumps(patch)}}}]"
    )


@pytest.mark.parametrize(
    ("top", "text"),
    [
        ("secretGenerator: [{name: s, literals: [a=hunter2, hunter3]}]", ""),
        ("secretGenerator: [{name: s, envs: [s.yaml]}]", b"a=hunter2\xff"),
        ("secretGenerator: [{name: s, files: [a=hunter2=x]}]", ""),
        ("resources: [s.yaml]", SECRET.replace("hunter2", "*hunter2")),
        ("resources: [s.yaml]", SECRET.replace("hunter2", "{{hunter2}}")),
        ("resources: [s.yaml]", SECRET.replace("hunter2", "!!int hunter2")),
        ("resources: [s.yaml]", SECRET.replace("{name: s}", "hunter2")),
        ("resources: [s.yaml]", SECRET.replace("kind: Secret\n", "")),
        ("resources: [s.yaml]", SECRET.replace("{a: hunter2}", "{a: hunter2, a: hunter3}")),
        (patching("kind: Secret\nstringData: {a: hunter3}"), SECRET),
        (patching("- {op: hunt, path: /data/a, value: hunter3}"), SECRET),
        (patching(SECRET.replace("{a: hunter2}", "[hunter3]")), SECRET),
        ('patchesStrategicMerge: ["{kind: Secret, stringData: {a: hunter3}}"]', ""),
        ('patchesStrategicMerge: ["kind: Secret\\nstringData: {a: hunter3}"]', ""),
        (
            "secretGenerator: [{name: s, literals: [a=hunter2]}]\nreplacements: [{source: {kind:"
            " Secret, fieldPath: data.a, options: {delimiter: x, index: 4}},"
            " targets: [{select: {}}]}]",
            "",
        ),
    ],
)
def test_a_failure_shows_no_secret(top, text):
    (problem,) = load({TOP: top, "prod/s.yaml": text}).problems
    for form in ("hunter", base64.b64encode(b"hunter").decode(), "104 117 110"):
        assert form not in problem.message


@pytest.fixture
def url():
    """Of a listener that nothing may connect to."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/x"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *(
            (line, "is remote")
            for line in (
                "crds: [URL]",
                *(f"{name}: [URL]" for name in ("configurations", "generators", "validators")),
                *(f"{name}: [{{path: URL}}]" for name in ("patches", "patchesJson6902")),
                "replacements: [{path: URL}]",
                "openapi: {path: URL}",
                "PATCHES: [{Path: URL}]",
                'patchesStrategicMerge: ["URL#\\n"]',
                "configMapGenerator: [{name: a, files: [key=URL]}]",
                "secretGenerator: [{name: a, env: URL}]",
                f"transformers: ['{builtin('PatchTransformer', 'path: URL')}']",
            )
        ),
        *(
            (f"{name}: ['{start}URL']", "needs `?ref=`")
            for name in (
                "resources",
                "bases",
                "components",
                "re\N{LATIN SMALL LETTER LONG S}ources",
            )
            for start in ("", "git::")
        ),
        ("helmCharts: [{name: a, repo: URL}]", "helmCharts: Helm charts are never"),
        (f"generators: ['{builtin('HelmChartInflationGenerator', 'repo: URL')}']", "is a plugin"),
        ("transformers: ['{apiVersion: a.test/v1, kind: Mine}']", "'Mine' is a plugin"),
        ("resources: [../../outside]", "out of the repository"),
        ("patchesStrategicMerge: ['{} #/../../../outside']", "a file of its own"),
        ("resources: [/outside]", "out of the repository"),
        ("resources: [link]", "this link leads out"),
        ("resources: [gone.yaml]", "the repository has no base/gone.yaml"),
        ("resource: [a]", "unknown field"),
    ],
)
def test_what_lies_outside_the_repository_is_refused_before_a_build(line, words, url, builds):
    nested = {
        "base/kustomization.yaml": f"#\n{line.replace('URL', url)}",
        "base/link": Link("../.."),
    }
    repository = load(repo("", nested))
    cause, summary = repository.problems
    assert (cause.place.path, cause.place.line) == ("base/kustomization.yaml", 2)
    assert words in cause.message
    assert url not in cause.message
    assert repository.problem_of(SHOP, frozenset([TOP])) == summary
    assert builds == []


def test_a_folder_of_transformers_is_checked_too(url, builds):
    texts = repo("transformers: [t]", {"prod/t/kustomization.yaml": "resources: [t.yaml]"})
    texts["prod/t/t.yaml"] = builtin("PatchStrategicMergeTransformer", f"paths: ['{url}']")
    assert "prod/t/t.yaml:1:90: paths[0]: this is remote" in str(load(texts).problems[1])
    texts["prod/t/kustomization.yaml"] += "\npatches: []"
    assert "may only list them" in load(texts).problems[1].message
    assert builds == []


def test_a_base_may_be_a_link():
    texts = repo("", {TOP: "resources: [shared]", "prod/shared": Link("../base")})
    assert load(texts).services[SHOP].sources == {TOP, "base/services.yaml"}


def test_the_program_inherits_no_environment(monkeypatch, tmp_path):
    (tmp_path / "kustomize").write_text("#!/bin/sh\necho $PATH $HOME $https_proxy. >&2; exit 1")
    (tmp_path / "kustomize").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("https_proxy", "inherited")
    assert load(repo()).problems[0].message == "kustomize: /dev/null /home ."


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MAX_SECONDS", 0.2, "took more than 0.2 seconds"),
        ("MAX_MEMORY_BYTES", 200 * 2**20, "needs more than 200 MiB"),
        ("MAX_OUTPUT_BYTES", 2**20, "wrote more than 1 MiB"),
    ],
)
@pytest.mark.slow
def test_a_build_is_bounded(limit, value, words, monkeypatch):
    monkeypatch.setattr(build if limit == "MAX_SECONDS" else program, limit, value)
    count = 3 if limit == "MAX_OUTPUT_BYTES" else 400
    maps = [{"name": f"m{index}", "files": ["big"]} for index in range(count)]
    texts = {TOP: json.dumps({"configMapGenerator": maps}), "prod/big": "x" * 2**20}
    (problem,) = load(texts).problems
    assert words in problem.message


@pytest.mark.parametrize("listed", ["", ", orders/default/default/shop.yaml"])
def test_controls_and_templates_are_read_directly(listed):
    texts = repo("", {TOP: f"resources: [../base, orders{listed}]"}) | {
        "prod/orders/default/default/shop.yaml": ours("Order", "shop", "action: pause"),
        "prod/orders/default/default/cart.yaml": "a: [",
        "prod/orders/kustomization.yaml": "resources: [service.yaml]",
        "prod/orders/service.yaml": service("orders"),
        "prod/orders/unlisted.yaml": service("unlisted"),
        "prod/templates/service.yaml": "# none",
    }
    repository = load(texts)
    assert {key.name for key in repository.services} == {"shop", "orders"}
    assert repository.problems == (repository.broken[CART],)
    assert repository.services[SHOP].order.action == "pause"
    assert repository.services[SHOP].service.templates == {"service.yaml": "# none"}


@pytest.mark.parametrize("text", [b"\xff", "kind: '{{ missing }}'"])
def test_a_fault_in_a_template_has_its_path_from_the_top_of_the_repository(text):
    problem = load(repo("", {"prod/templates/deployment.yaml": text})).broken[SHOP]
    assert problem.place.path == "prod/templates/deployment.yaml"


def test_a_pin_builds_the_earlier_commit(tmp_path):
    for path, text in repo().items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    git = pygit2.init_repository(tmp_path)
    git.index.add_all()
    who = pygit2.Signature("t", "t@t.test")
    commit = git.create_commit("HEAD", who, who, "v1", git.index.write_tree(), [])
    pin = {"prod/pins/default/default/shop.yaml": ours("Pin", "shop", f"commit: '{commit}'")}
    loader = Loader("prod", "default", Checkout.find(tmp_path))
    repository = load(repo("images: [{name: app, newTag: v2}]", pin), loader)
    assert container(repository)["image"] == "app:v1"
    assert "app:v2" in str(repository.services[CART].service.template)


def test_a_malformed_image_that_an_overlay_sets_is_refused(builds):
    repository = load(repo("images: [{name: app, newName: Team/App}]"))
    assert "is no image reference" in str(repository.broken[SHOP])
