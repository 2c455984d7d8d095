import io
import json
import os
import socket
import tarfile
from dataclasses import replace

import pytest

from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.render.manifests import midway_layout, settled_layout, traffic_objects
from reconciler.renderers import program
from reconciler.renderers.helm import renderer as helm
from reconciler.repository.loader import Loader
from reconciler.repository.settled import settled_manifests
from tests.support.charts import helm_folder, scaffold
from tests.support.documents import (
    configured_pod,
    deployment,
    document,
    load,
    problem,
    service,
    text,
    valid,
)
from tests.support.files import Link, files_of
from tests.support.leader_worker_sets import KIND, NAME, WORKER_INDEX, leader_worker_set
from tests.support.programs import KUSTOMIZE, programs

pytestmark = [pytest.mark.program, pytest.mark.slow]

API = "reconciler.dev/v1beta1"
SHOP, CART = ServiceKey("shop", "shop"), ServiceKey("shop", "cart")
CHART = "apiVersion: v2\nname: named\nversion: 1.0.0\n"
MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata:\n  a: %s\n"
HOOK = "apiVersion: v1\nkind: Pod\nmetadata: {name: %s, annotations: {%s}}\n"


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """Puts the real program on the PATH, and counts its runs."""
    monkeypatch.setenv("PATH", str(helm_folder()))
    commands, execute = [], program.run_limited
    monkeypatch.setattr(program, "run_limited", lambda *a: commands.append(a[0]) or execute(*a))
    return commands


def release(name="shop", namespace="shop", **spec):
    return document(API, "HelmChart", name, namespace, spec={"path": "chart"} | spec)


def reader(name="shop", workload="shop", **spec):
    return document(API, "Service", name, spec={"workloadRef": {"name": workload}} | spec)


def chart(template, more=None, **spec):
    files = {"chart/Chart.yaml": CHART, "chart/templates/a.yaml": template}
    return files | {"release.yaml": release(**spec)} | (more or {})


def data(repository, name="m"):
    return repository.objects[ObjectKey("", "ConfigMap", "shop", name)]["data"]["a"]


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"sub/{name}")
            member.size = len(content.encode())
            tar.addfile(member, io.BytesIO(content.encode()))
    return packed.getvalue()


def subchart(template, **more):
    files = {"Chart.yaml": CHART.replace("named", "sub"), "templates/b.yaml": template}
    return {"chart/charts/sub-1.0.0.tgz": archive(files | more)}


def loaded(loader, files):
    return loader.load(files_of({path: text(content) for path, content in files.items()}))


def test_values_are_layered_and_only_a_change_to_a_release_renders_it_again(runs):
    shown = "{{ .Values.a }}{{ .Values.b }}{{ .Values.c }}{{ .Values.d }} {{ .Release.Name }}"
    able = " {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has `x.test/v1` }}"
    spec = {"path": "../chart", "valuesFiles": ["one.yaml", "/two.yaml"], "values": {"d": "no"}}
    spec |= {"kubeVersion": "1.31.2", "apiVersions": ["x.test/v1"]}
    files = chart(MAP % ("m", shown + able)) | {
        "release.yaml": "",
        "prod/release.yaml": release(**spec),
        "chart/values.yaml": "{a: 0, b: 0, c: 0, d: 0}",
        "prod/one.yaml": "{b: 1, c: 1, kind: NotAnObject}",
        "two.yaml": "\ufeffc: 2\r\nd: 2\r\n",
        "unused/Chart.yaml": CHART,
        "unused/manifests/raw.yaml": "{{ not yaml",
    }
    loader = Loader("", "default", None)
    repository = loaded(loader, files)
    assert (repository.problems, data(repository)) == ((), "012no shop v1.31.2 true")
    assert list(map(str, repository.notices)) == [
        "unused/Chart.yaml:1:1: skipped: no HelmChart names this chart"
    ]
    runs.clear()
    assert loaded(loader, files | {"other.yaml": service()}).services.keys() == {SHOP}
    assert runs == []
    assert data(loaded(loader, files | {"two.yaml": "c: 3"})).startswith("013")


def test_a_scaffolded_chart_is_rolled_out_unchanged():
    values = {each: {"enabled": True} for each in ("ingress", "httpRoute", "autoscaling")}
    files = scaffold("chart") | {
        "release.yaml": release(values=values | {"service": {"type": "LoadBalancer"}})
    }
    loader, sized = Loader("", "default", None), {"autoscaling": {"class": "hpa"}}
    plain = {"ServiceAccount", "Ingress", "HTTPRoute", "HorizontalPodAutoscaler"}
    assert {k.kind for k in loaded(loader, files).objects} == {*plain, "Deployment", "Service"}

    routed = {"ports": [{"port": 80, "targetPort": "http"}]}
    routed["routes"] = [{"ref": {"kind": "HTTPRoute", "name": "shop"}}]
    for ours in (reader(**sized), reader(**sized, **routed), reader("web", **sized)):
        repository, name = loaded(loader, files | {"ours.yaml": ours}), ours["metadata"]["name"]
        assert (repository.problems, repository.notices) == ((), ())
        assert {(k.kind, k.namespace) for k in repository.objects} == {(k, "shop") for k in plain}
        made = {(x["kind"], x["metadata"]["name"]): x for x in settled_manifests(repository)}
        target = made["HorizontalPodAutoscaler", "shop"]["spec"]["scaleTargetRef"]
        assert target == {"apiVersion": API, "kind": "ServiceRollout", "name": name}

        resolved = repository.services[ServiceKey("shop", name)].service
        selector = {"reconciler.dev/service": name, "reconciler.dev/serving": "true"}
        assert made["Service", "shop"]["spec"] == {
            "type": "LoadBalancer",
            "ports": [{"name": "http", "port": 80, "targetPort": "http", "protocol": "TCP"}],
            "selector": selector | {"reconciler.dev/revision": resolved.revision},
        }
        midway = traffic_objects(resolved, midway_layout(resolved, ["0" * 10]))
        (front,) = (each for each in midway if each["metadata"]["name"] == "shop")
        assert front["spec"]["selector"] == selector

    unsized = loaded(loader, files | {"ours.yaml": reader()})
    assert "set `autoscaling: {class: hpa}`" in unsized.broken[SHOP].message
    for broken in (reader(policy="missing", **sized), text(reader(**sized)) + "oops: ["):
        objects = loaded(loader, files | {"ours.yaml": broken}).objects
        assert not {"Deployment", "Service"} & {key.kind for key in objects}
        assert "'kind': 'Deployment'" not in str(objects)


def test_a_charts_service_leads_to_the_proxy_while_the_services_own_does():
    ours = reader("web", proxy=True, ports=[{"port": 81, "targetPort": "http"}])
    files = scaffold("chart") | {"release.yaml": release(), "ours.yaml": ours}
    resolved = (
        loaded(Loader("", "default", None), files).services[ServiceKey("shop", "web")].service
    )
    layout = settled_layout(resolved)

    def target():
        made = {each["metadata"]["name"]: each for each in traffic_objects(resolved, layout)}
        return made["shop"]["spec"]["ports"][0]["targetPort"]

    assert target() == 20080
    earlier = resolved.ports[0].model_copy(update={"target_port": "http"})
    layout.revisions[resolved.revision] = replace(
        layout.revisions[resolved.revision], ports=(earlier,)
    )
    assert target() == "http"


def test_a_service_that_reaches_two_workloads_is_refused_unless_one_lacks_its_port():
    def labelled(name, ports):
        made = deployment(name)
        made["spec"]["template"]["metadata"] = {"labels": {"app": "a"}}
        made["spec"]["template"]["spec"]["containers"][0]["ports"] = ports
        return made

    http = [{"name": "http", "containerPort": 80}]
    spec = {"selector": {"app": "a"}, "ports": [{"port": 80, "targetPort": "http"}]}
    front = document("v1", "Service", "front", spec=spec)
    ours = {"ours.yaml": [reader(), reader("cart", "cart")]}
    services = valid(
        chart(text([front, labelled("shop", http), labelled("cart", [])]), ours)
    ).services
    assert [len(services[key].service.other_services) for key in (SHOP, CART)] == [1, 0]
    shared = load(chart(text([front, labelled("shop", http), labelled("cart", http)]), ours))
    assert "selects the pods of both" in shared.broken[SHOP].message


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (chart("a: 1\nb: {{ .Values.x.y }}"), "chart/templates/a.yaml:2:14: .Values.x.y: nil"),
        (chart("\n{{ nope }}"), 'chart/templates/a.yaml:2:1: function "nope" not defined'),
        (chart('{{ required "set x" .Values.x }}'), "chart/templates/a.yaml:1:4: set x"),
        (chart("a: b: c"), "chart/templates/a.yaml:1:1: not a valid document"),
        (chart(MAP % ("m", 1)), "chart/templates/a.yaml:1:1: (in ConfigMap m of shop/shop)"),
        (
            chart(
                '{{ include "h" . }}',
                {"chart/templates/_h.tpl": '{{ define "h" }}\n\n{{ .Values.x.y }}{{ end }}'},
            ),
            "chart/templates/_h.tpl:3:11: nil pointer",
        ),
        (chart("", subchart("\n{{ nope }}")), "chart/charts/sub-1.0.0.tgz:1:1: b.yaml:2: function"),
        (
            chart("", {"chart/charts/a.tgz": "oid 1"}),
            "chart/charts/a.tgz:1:1: not a chart's archive",
        ),
        (chart("", {"v.txt": "a: 1\nb: c: d"}, valuesFiles=["v.txt"]), "v.txt:2:5: "),
        (chart("", {"chart/values.yaml": "a: 1\nb: c: d"}), "chart/values.yaml:2:5: "),
        (
            chart("", {"chart/Chart.yaml": CHART + "dependencies: [{name: db, version: 1.0.0}]"}),
            "chart/Chart.yaml:1:1: charts/ lacks db",
        ),
        (chart(text(release("inner"))), "chart/templates/a.yaml:1:1: cannot hold a HelmChart"),
        (chart("", path="chart/templates"), "release.yaml:7:3: has no Chart.yaml"),
        (chart("", path="oci://x:hunter2@localhost/a"), "release.yaml:7:3: is remote"),
        (chart("", valuesFiles=["../v.yaml"]), "release.yaml:9:5: leads out"),
        (chart("", {"chart/file": Link("../../a")}), "chart/file:1:1: this link leads out"),
        (chart("", {"chart/loop": Link(".")}), "chart/loop:1:1: circle"),
        (chart("", name="a" * 54), "release.yaml:4:3: at most 53"),
    ],
)
def test_a_fault_has_its_place(files, expected):
    place, _, words = expected.partition(" ")
    found = problem(files)
    assert found.startswith(place) and words in found and "hunter2" not in found


@pytest.mark.parametrize(
    ("template", "more"),
    [
        ("{{ fail (print .Values.a (b64enc .Values.a)) }}", {}),
        ("a: *{{ .Values.a | upper }}", {}),
        ('{{ add1 1 "hunter3" }}', {}),
        ('{{ tpl (print "{{ .x.y.z }}" .Values.a) . }}', {}),
        ("", {"chart/values.schema.json": '{"properties": {"a": {"pattern": "^x"}}}'}),
    ],
)
def test_no_value_is_in_an_error(template, more):
    found = problem(chart(template, more, values={"a": "hunter2"}))
    assert "helm: " in found and "hunter" not in found.lower() and "aHVudGVy" not in found


@pytest.mark.parametrize(
    "files",
    [
        chart(MAP % ("m", "x{{ randAlphaNum 20 }}")),
        chart(MAP % ("m", 'x{{ now | date "2006" }}')),
        chart("", subchart(MAP % ("m", "x{{ unixEpoch now }}"))),
    ],
)
def test_a_chart_that_varies_is_refused(files):
    found = problem(files)
    assert "data.a: changes each time" in found and found.endswith("(in ConfigMap m of shop/shop)")


def test_the_word_now_is_not_the_time():
    value = 'now {{ "now }} now" }} {{/* now " */}}{{ $now := `now` }}{{ $now }} {{ .Values.now }}'
    repository = valid(chart(MAP % ("m", value), values={"now": "then"}))
    assert data(repository) == "now now }} now now then"


def test_hooks_are_refused_or_left_out_and_tests_are_skipped():
    test = HOOK % ("t{{ randNumeric 20 }}", "helm.sh/hook: test")
    hook = HOOK % ("h{{ randNumeric 20 }}", "helm.sh/hook: 'pre-install,test'")
    template = "---\n".join([MAP % ("m", "b"), test, hook])
    found = problem(chart(template))
    assert "spec.hooks" in found and "skipHooks: true" in found
    assert [key.name for key in valid(chart(template, skipHooks=True)).objects] == ["m"]

    for mark in ("helm.sh/hook: pre-upgrade", "argocd.argoproj.io/hook: PreSync"):
        found = problem([(HOOK % ("a", mark)).replace("name: a", "generateName: a")])
        assert found.startswith("0.yaml:3:43: ") and "spec.hooks of a Service" in found
    plain = valid([HOOK % ("a", "helm.sh/hook: test")])
    assert (plain.objects, plain.notices[0].message) == ({}, "skipped: it is a Helm test")


def test_a_schema_fetches_and_reads_nothing(tmp_path):
    (tmp_path / "outside.json").write_text("false")  # which no values would pass
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        schemas = [{"$ref": url}, {"$schema": url}, {"$ref": (tmp_path / "outside.json").as_uri()}]
        for schema in map(json.dumps, schemas):
            more = subchart(MAP % ("m", "b"), **{"values.schema.json": schema})
            repository = valid(chart("", more | {"chart/values.schema.json": schema}))
            assert (data(repository), len(repository.notices)) == ("b", 2)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_releases_share_a_linked_library_and_a_crd():
    crd = document("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a.x.test")
    del crd["metadata"]["namespace"]
    more = {
        "lib/Chart.yaml": CHART.replace("named", "lib") + "type: library",
        "lib/templates/_a.tpl": '{{ define "a" }}from {{ .Release.Namespace }}{{ end }}',
        "chart/charts/lib": Link("../../lib"),
        "chart/crds/a.yaml": crd,
        "second.yaml": release(namespace="other"),
    }
    repository = valid(chart(MAP % ("m", '{{ include "a" . }}'), more))
    assert (data(repository), len(repository.objects), repository.notices) == ("from shop", 3, ())


def test_a_broken_chart_freezes_only_what_depends_on_it(monkeypatch, tmp_path):
    pod = configured_pod()
    name = pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]
    others = {
        "ours.yaml": [reader(), service("cart", template=pod), service("free")],
        "plain.yaml": deployment("plain"),
    }
    files = chart(f"{text(deployment())}---\n{MAP % (name, 'b')}", others)
    before = valid(files).services

    def check(repository, words):
        (cause,) = repository.problems
        assert words in cause.message
        frozen = {key: repository.problem_of(key, each.sources) for key, each in before.items()}
        assert frozen == {SHOP: cause, CART: cause, ServiceKey("shop", "free"): None}
        assert [key.name for key in repository.objects] == ["plain"]

    check(load(files | {"chart/templates/b.yaml": "{{ nope }}"}), "nope")
    check(load(files | {"release.yaml": release(path="moved")}), "has no 'moved'")
    loader = Loader("", "default", None)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        check(loaded(loader, files), "needs helm on the PATH")
    assert loaded(loader, files).problems == ()


def test_a_chart_is_bounded(monkeypatch):
    monkeypatch.setattr(helm, "MAX_SECONDS", 0.3)
    endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}"
    assert "helm took more than 0.3 seconds" in problem(chart(endless))
    assert "or 64 MiB" in problem(chart("", subchart("", big="0" * 65 * 2**20)))


def test_an_overlay_patches_the_values(monkeypatch):
    monkeypatch.setenv("PATH", f"{helm_folder()}{os.pathsep}{programs(KUSTOMIZE)}")
    patch = {"patch": text(release(namespace="base", values={"a": "prod"}))}
    files = chart(MAP % ("m", "{{ .Values.a }}")) | {
        "base/kustomization.yaml": "resources: [release.yaml]",
        "base/release.yaml": release(namespace="base", path="../chart", values={"a": "base"}),
        "prod/eu/kustomization.yaml": {
            "resources": ["../../base"],
            "namespace": "shop",
            "patches": [{"patch": patch["patch"].replace("  path: chart\n", "")}],
        },
    }
    assert data(valid(files, root="prod/eu")) == "prod"


def test_a_malformed_image_in_what_a_chart_renders_is_refused():
    pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [%s]}}"
    assert "is no image reference" in problem(
        chart(pod % '{name: a, image: "a:{{ .Values.tag }}"}')
    )


def test_a_charts_service_for_the_leaders_of_a_set_follows_the_rollout():
    spec = {"selector": {NAME: "model", WORKER_INDEX: "0"}, "ports": [{"port": 80}]}
    printed = [
        leader_worker_set(None, configured_pod()),
        document("v1", "Service", "api", spec=spec),
    ]
    shop = reader(workloadRef={"kind": KIND, "name": "model"})
    manifests = settled_manifests(valid(chart(text(printed), {"shop.yaml": shop})))
    (api,) = (each for each in manifests if each["metadata"]["name"] == "api")
    assert api["spec"]["selector"]["reconciler.dev/serving"] == "true"
    assert NAME not in api["spec"]["selector"]


def test_encrypted_values_are_refused_even_where_the_output_hides_them():
    encrypted = "ENC[AES256_GCM,data:DA==,iv:hmbi,tag:XRXK,type:str]"
    values = {"secret.yaml": f"a: {encrypted}\nsops:\n  mac: {encrypted}\n"}
    files = chart(MAP % ("m", "x{{ sha1sum .Values.a }}"), values, valuesFiles=["secret.yaml"])
    assert problem(files).startswith("secret.yaml:1:1: for shop/shop, these values are SOPS")
