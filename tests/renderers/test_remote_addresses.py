"""How remote charts and bases may be written. Nothing is fetched here."""

import pytest

from reconciler.renderers.kustomize.remote import remote_base
from tests.support.documents import document, load


@pytest.mark.parametrize(
    ("text", "url", "path"),
    [
        ("https://git.test/a/b/c//d/e?ref=v1&timeout=90", "https://git.test/a/b/c", "d/e"),
        ("https://git.test/a/b/c.git/d?version=v1", "https://git.test/a/b/c.git", "d"),
        ("git::https://git.test/a/b/c/?ref=v1", "https://git.test/a/b", "c"),
        ("github.com/a/b/c?ref=v1", "https://github.com/a/b", "c"),
        ("git@git.test:a/b.git//c?ref=v1", "git@git.test:a/b.git", "c"),
        ("ssh://git@git.test:22/a/b?ref=v1", "ssh://git@git.test:22/a/b", ""),
        ("https://git.test/a/b/_git/c/d?ref=v1", "https://git.test/a/b/_git/c", "d"),
    ],
)
def test_a_base_is_split_as_kustomize_splits_it(text, url, path):
    base = remote_base(text)
    assert (base.source.url, base.path, base.source.ref) == (url, path, "v1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file:///srv/a.git//b?ref=v1", "write a remote base as"),
        ("https://git.test/a/b//../c?ref=v1", "write a remote base as"),
        ("https://a:hunter2@git.test/a/b?ref=v1", "a login does not belong"),
        ("http://git.test/a/b?ref=v1", "only on loopback"),
        ("git://git.test/a/b?ref=v1", "only on loopback"),
        ("https://git.test/a/b//c", "since a branch moves"),
        ("https://git.test/a/b/raw/install.yaml", "commit a copy"),
    ],
)
def test_a_base_that_is_refused(text, words):
    with pytest.raises(ValueError, match=words):
        remote_base(text)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"version": "^1.2.0"}, "a range changes without a review"),
        ({"version": None}, "spec.version: is required with `repository`"),
        ({"path": "chart"}, "remove it, or `path`"),
        ({"chart": "../other"}, "give only its name"),
        ({"chart": "--help"}, "give only its name"),
        ({"digest": "abc"}, "copy it from"),
        ({"repository": "file:///srv/charts"}, "write it as https://"),
        ({"repository": "https://charts.test/a?token=hunter2"}, "write it as https://"),
        ({"repository": "oci://a:hunter2@charts.test"}, "a login does not belong"),
        ({"repository": "http://charts.test"}, "only on loopback"),
        (dict.fromkeys(("repository", "chart", "version")), "spec.path: is required, or else"),
    ],
)
def test_a_chart_that_is_refused(fields, words):
    spec = {"repository": "oci://charts.test", "chart": "shop", "version": "1.0.0"} | fields
    spec = {name: value for name, value in spec.items() if value}
    release = document("reconciler.dev/v1beta1", "HelmChart", "shop", spec=spec)
    (problem,) = load({"release.yaml": release}).problems
    assert words in problem.message
    assert "hunter2" not in problem.message
