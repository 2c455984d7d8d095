"""Kustomize's remote bases, from real Git servers."""

from dataclasses import replace

import pytest

from reconciler.fetching.bases import remote_for
from reconciler.fetching.fetcher import Fetcher
from reconciler.fetching.sources import GitSource
from reconciler.git.remote import Remote
from tests.support.commands import reconciler
from tests.support.gitea import gitea  # noqa: F401
from tests.support.origin import Origin
from tests.support.registries import chart_repository, write

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m, namespace: shop}\ndata: {word: %s}\n"


def tagged(other, tag, files):
    commit = other.push(files)
    other.git("tag", "--force", "--annotate", "--message=Release", tag)
    other.git("push", "--force", "origin", tag)
    return commit


def render(origin, base, code=0):
    write(origin.work, {"prod/kustomization.yaml": f"namePrefix: p-\nresources: ['{base}']"})
    done = reconciler("render", origin.work / "prod", code=code)
    return done.err if code else done.out


@pytest.mark.program
@pytest.mark.slow
def test_a_base_is_a_tag_or_a_commit_and_reaches_nothing_outside_its_repository(
    origin, home, forget, kustomize_on_path
):
    other = Origin(home / "other")
    files = {"app/kustomization.yaml": "resources: [../base]"}
    files |= {"base/kustomization.yaml": "resources: [m.yaml]", "base/m.yaml": MAP % "zero"}
    untagged = other.push(files)
    first = tagged(other, "v1", {"base/m.yaml": MAP % "one"})
    with other.served() as url:
        assert "word: zero" in render(origin, f"{url}//app?ref={untagged}")
        origin.push({})
        assert "name: p-m" in render(origin, f"{url}/app?ref=v1")
        assert f"{url}?ref=v1 is {first}" in reconciler("plan", origin.work / "prod").out

        write(origin.work, {"ours.yaml": MAP % "ours"})
        (other.work / "link").mkdir()
        (other.work / "link/m.yaml").symlink_to("../../../ours.yaml")
        more = {
            "nested/kustomization.yaml": f"resources: ['{url}//app?ref={untagged}']",
            "out/kustomization.yaml": "resources: [../../../ours.yaml]",
            "link/kustomization.yaml": "resources: [m.yaml]",
            "plugin/kustomization.yaml": "helmCharts: []",
        }
        tagged(other, "v1", more | {"base/m.yaml": MAP % "moved"})
        next((home / "cache/fetched/archives").iterdir()).parent.rename(home / "evicted")
        assert "word: one" in render(origin, f"{url}//app?ref=v1")
        forget()
        assert "word: zero" in render(origin, f"{url}//nested?ref=v1")
        for base, words in {
            "out?ref=v1": "out/kustomization.yaml:1:13: resources[0]: this path leads out",
            "link?ref=v1": "this link leads out",
            "plugin?ref=v1": "never inflated",
            "none?ref=v1": "has no kustomization.yaml in none",
            "app?ref=main": "this is a branch",
            "app?ref=v9": "no such tag",
            f"app?ref={'1' * 40}": "has no commit",
        }.items():
            assert words in render(origin, f"{url}//{base}", code=2)
    assert "word: moved" in render(origin, f"{url}//app?ref=v1")
    assert "prod/kustomization.yaml:2:13" in render(origin, f"{url}//app?ref=v2", code=4)


@pytest.mark.program
@pytest.mark.slow
def test_a_private_base_on_our_own_server_is_read_with_our_credentials(gitea, home):  # noqa: F811
    private = gitea.create_repository()
    commit = private.commit({"m.yaml": "a"})
    for own in (private.https, private.ssh):
        found = Fetcher(own).get(GitSource(own.url, commit))
        assert (found.digest, found.files["m.yaml"].read()) == (commit, b"a")


def test_another_server_is_sent_no_token(home, monkeypatch):
    monkeypatch.setenv("RECONCILER_GIT_TOKEN", "secret")
    with chart_repository(home / "server", login=True) as server:
        source = GitSource(f"{server.url}/a/b", "v1")
        assert (
            "only for the repository's server"
            in Fetcher(Remote("http://127.0.0.1/a")).get(source).cause
        )
        assert set(server.logins) == {None}
        Fetcher(Remote(f"{server.url}/ours")).get(source)
        assert any(server.logins)


@pytest.mark.parametrize(
    ("own", "base", "token", "key"),
    [
        ("https://git.test/a", "https://GIT.test/b", True, False),
        ("git@git.test:a", "https://git.test/b", True, False),
        ("https://git.test/a", "git@git.test:b", False, True),
        ("https://git.test/a", "https://git.test:8443/b", False, False),
        ("https://git.test/a", "https://git.test.other.test/b", False, False),
        ("https://localhost/a", "http://localhost/b", False, False),
        ("git@git.test:a", "git@other.test:b", False, False),
        ("/on/disk", "https://git.test/b", False, False),
    ],
)
def test_credentials_stay_with_their_server(own, base, token, key, tmp_path):
    found = remote_for(base, replace(Remote(own), token_file=tmp_path, ssh_key=tmp_path))
    assert (found.has_token, bool(found.token_file), bool(found.ssh_key)) == (token, token, key)
