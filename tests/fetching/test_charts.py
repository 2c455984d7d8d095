"""Charts from a real registry and from a chart repository, through the commands."""

import json
import time
from hashlib import sha256

import pytest

from reconciler.core.errors import Fetch
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.fetching.fetcher import Fetcher
from reconciler.fetching.sources import ChartSource, Fetched
from reconciler.git.checkout import Checkout
from reconciler.git.remote import Remote
from reconciler.repository.loader import Loader
from reconciler.repository.unread import Tracer, TreeState
from tests.support.commands import reconciler
from tests.support.documents import deployment, document, service, text
from tests.support.gitea import write_certificates
from tests.support.registries import (
    LOGIN,
    PASSWORD,
    USER,
    chart_repository,
    helm,
    registry,
    unreliable,
    write,
)
from tests.support.waiting import eventually

pytestmark = [pytest.mark.program, pytest.mark.slow, pytest.mark.usefixtures("helm_on_path")]

API = "reconciler.dev/v1beta1"


def chart(version, word, name="shop", more=""):
    template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ .Chart.Name }} }\n"
    return {
        "Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: {version}\n{more}",
        "templates/a.yaml": f"{template}data: {{word: {word} }}\n",
    }


def release(repository, version="1.0.0", **spec):
    spec = {"repository": repository, "chart": "shop", "version": version} | spec
    return {"release.yaml": text(document(API, "HelmChart", "shop", spec=spec))}


def render(origin, files, *flags, code=0):
    done = reconciler("render", write(origin.work, files), *flags, code=code)
    assert PASSWORD not in done.err
    assert LOGIN not in done.err
    return done.err if code else done.out


@pytest.fixture
def oci(home):
    with registry(home / "registry") as running:
        running.first = running.push(chart("1.0.0", "one"))
        yield running


def test_a_plan_shows_the_digest_and_the_change_and_needs_both_versions(oci, origin, forget):
    second = oci.push(chart("1.1.0+b7", "two"))
    with unreliable(oci.port) as link:
        origin.push(release(link.url))
        write(origin.work, release(link.url, "1.1.0+b7"))
        shown = reconciler("plan", origin.work).out
        assert f"{link.url}/shop:1.1.0+b7 is {second}; Git names it only by a version" in shown
        assert "data.word one → two" in shown

        link.is_down = True
        assert reconciler("plan", origin.work).out == shown  # from the cache
        forget()
        assert "release.yaml:8:3: spec.chart: cannot" in reconciler("plan", origin.work, code=4).err
        link.is_down = False
        reconciler("validate", origin.work)
        link.is_down = True
        assert "shop:1.0.0" in reconciler("plan", origin.work, code=4).err
    assert "no such chart" in render(origin, release(oci.url, "2.0.0"), code=2)


def test_a_pin_renders_the_older_version(oci, origin):
    def pods(version, image):
        workload = deployment()
        workload["spec"]["template"]["spec"]["containers"][0]["image"] = image
        return chart(version, "a") | {"templates/pods.yaml": text(workload)}

    oci.push(pods("2.0.0", "app:old"))
    oci.push(pods("2.1.0", "app:new"))
    reader = document(API, "Service", "shop", spec={"workloadRef": {"name": "shop"}})
    with unreliable(oci.port) as link:
        old = origin.push(release(link.url, "2.0.0") | {"shop.yaml": text(reader)})
        pin = document(API, "Pin", "shop", spec={"cluster": "default", "commit": old})
        origin.push(release(oci.url, "2.1.0") | {"pins/default/shop/shop.yaml": text(pin)})
        link.is_down = True
        assert f"at {old[:10]}, release.yaml" in render(origin, {}, "--cluster=default", code=4)
        link.is_down = False
        assert "image: app:old" in render(origin, {}, "--cluster=default")


def test_a_digest_outlasts_a_tag_that_is_pushed_again(oci, origin, home, forget):
    assert "word: one" in render(origin, release(oci.url))
    oci.push(chart("1.0.0", "other"))
    for archive in (home / "cache/fetched/archives").iterdir():
        archive.write_text("damaged")
    assert "word: one" in render(origin, {})  # the cache remembers the digest

    forget()
    assert "word: one" in render(origin, release(oci.url, digest=oci.first))
    assert "word: other" in render(origin, release(oci.url))
    stale = release(oci.url, "1.1.0", digest=oci.first)
    assert "change `digest` along with `version`" in render(origin, stale, code=2)


def test_a_registry_that_serves_other_bytes_is_refused(oci, origin):
    for blob in (oci.folder / "storage").rglob("data"):
        if (content := blob.read_bytes()).startswith(b"\x1f\x8b"):
            blob.write_bytes(content[:4] + b"else" + content[8:])  # its time, so it still unpacks
    assert "does not match its digest" in render(origin, release(oci.url), code=2)


def test_a_registry_is_logged_in_to_as_helm_or_docker_would(oci, origin, home, forget):
    with registry(oci.folder, login=True) as private:

        def log_in(file, port):
            write(home, {file: json.dumps({"auths": {f"127.0.0.1:{port}": {"auth": LOGIN}}})})

        log_in("docker/config.json", oci.port)  # another server's
        assert "wants a login" in render(origin, release(private.url), code=4)
        for file in ("docker/config.json", "helm/registry/config.json"):
            log_in(file, private.port)
            assert "word: one" in render(origin, {})
            (home / file).unlink()
            forget()


def test_a_private_authority_is_trusted_only_when_it_is_named(oci, home):
    write_certificates(home)
    with registry(oci.folder, certificates=home) as secure:
        source = ChartSource(secure.url, "shop", "1.0.0")
        assert "certificate" in Fetcher().get(source).cause
        own = Remote("https://git.test/a", ca_file=home / "ca.pem")
        assert Fetcher(own).get(source).digest == oci.first


def test_a_chart_repository_alone_gets_its_login(origin, home, forget):
    with (
        chart_repository(home / "charts", login=True) as private,
        chart_repository(home / "charts") as public,
    ):

        def log_in(password):
            entry = {"name": "a", "url": f"{private.url}/", "username": USER, "password": password}
            write(home, {"helm/repositories.yaml": json.dumps({"repositories": [entry]})})

        archive = private.push(chart("v1.0.0", "one"))
        pinned = release(private.url, digest=f"sha256:{sha256(archive.read_bytes()).hexdigest()}")
        log_in(f"{PASSWORD}!")  # which the server quotes back
        assert "wants a login" in render(origin, pinned, code=4)
        log_in(PASSWORD)
        assert "word: one" in render(origin, pinned)

        forget()
        private.push(chart("v1.0.0", "other"), served_from=public.url)
        assert "its digest is now sha256:" in render(origin, pinned, code=2)
        assert "word: other" in render(origin, release(public.url))
        assert set(public.logins) == {None}
        assert "no such chart" in render(origin, release(public.url, "3.0.0"), code=2)
        archive.write_text("<html>")
        assert "not an archive" in render(origin, release(private.url), code=2)


def test_dependencies_are_those_of_the_lock(oci, origin, home):
    with chart_repository(home / "charts") as server:
        server.push(chart("1.0.0", "locked", "db"))
        listed = [
            {"name": "db", "version": ">=1.0.0 <2", "repository": server.url, "alias": "store"},
            {"name": "shop", "version": "1.0.0", "repository": oci.url, "tags": ["a"]},
            {"name": "near", "version": "*", "repository": "file://../near"},
        ]
        listed[0]["import-values"] = [{"parent": "a", "child": "b"}]
        own = chart("1.0.0", "own", "top", f"dependencies: {json.dumps(listed)}")
        write(origin.work / "top", own)
        write(origin.work / "near", chart("0.1.0", "beside", "near"))
        files = {"release.yaml": text(document(API, "HelmChart", "a", spec={"path": "top"}))}
        assert "dependencies[0]: a range of versions needs" in render(origin, files, code=2)

        helm(home, "dependency", "update", origin.work / "top", "--plain-http")
        vendored, asked = render(origin, {}), len(server.logins)
        assert not (home / "cache/fetched").exists()
        for archive in (origin.work / "top/charts").iterdir():
            archive.unlink()
        server.push(chart("1.1.0", "newer", "db"))
        assert render(origin, {}) == vendored
        assert len(server.logins) > asked
        assert all(f"word: {word}" in vendored for word in ("locked", "one", "beside", "own"))

    edited = {"top/Chart.yaml": own["Chart.yaml"].replace(">=1.0.0", ">=1.1.0")}
    assert "Chart.lock is out of date" in render(origin, edited, code=2)
    outside = write(home / "outside", chart("0.1.0", "secret", "near"))
    for path in (outside, "../../../outside"):
        only = f"dependencies: [{{name: near, repository: 'file://{path}'}}]"
        assert "to one in this repository" in render(
            origin, {"top/Chart.yaml": chart("1.0.0", "", more=only)["Chart.yaml"]}, code=2
        )


def test_a_slow_registry_is_given_up_on_once(oci, origin):
    with unreliable(oci.port) as link:
        link.flows.clear()
        other = release(link.url, "1.1.0")["release.yaml"].replace("name: shop", "name: b")
        files = release(link.url) | {"other.yaml": other}
        words = render(origin, files, "--fetch-timeout=1s", code=4)
        assert (words.count("timed out after 1s"), link.connections <= 1) == (2, True)


def test_in_the_background_a_load_goes_on_and_nothing_is_pruned_until_the_chart_is_here(
    oci, origin
):
    fetcher, moved = Fetcher(waits=False), ObjectKey("apps", "Deployment", "shop", "moved")
    commits = [origin.push({"a.yaml": text(deployment(name="moved"))})]
    history = Checkout.find(origin.work)
    loader = Loader("", "default", history, fetcher=fetcher)
    tracer = Tracer(loader, history)

    def push(files):
        commits.append(origin.push(files))
        base, now = (TreeState(history.files(each), each) for each in commits[-2:])
        repository = loader.advance(*now)
        return repository, tracer.unread(repository, now, base)

    with unreliable(oci.port) as link:
        link.flows.clear()
        files = release(link.url, valuesFiles=["values.yaml"]) | {"s.yaml": text(service())}
        values = text(document("v1", "ConfigMap", "only-values"))
        repository, unread = push(files | {"a.yaml": None, "values.yaml": values})
        assert [each.fetch for each in repository.problems] == [Fetch.PENDING]
        assert (list(repository.services), repository.objects) == ([ServiceKey("shop", "shop")], {})
        assert "has not been fetched" in unread.hides(moved)

        link.is_down = True
        link.flows.set()
        eventually(lambda: fetcher.changes == 1)
        failed_at = time.monotonic()
        repository, unread = push({"s.yaml": None})
        assert [each.fetch for each in repository.problems] == [Fetch.UNREACHABLE]
        assert unread.hides(moved)
        assert not unread.hides(ServiceKey("shop", "shop"))

        link.is_down = False
        eventually(lambda: fetcher.retry() or fetcher.changes == 2)
        assert time.monotonic() - failed_at > 0.5
        assert isinstance(fetcher.get(ChartSource(link.url, "shop", "1.0.0")), Fetched)
        repository, unread = push({})
        assert (repository.problems, len(repository.objects), unread.hides(moved)) == ((), 1, "")
