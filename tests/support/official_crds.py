"""Checks our objects against other projects' own CRDs, on the sandbox's real API server.

Those files are not ours to ship. They are read from the folder that OFFICIAL_CRDS names, and a test
that needs one is skipped without it.
"""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.waiting import eventually

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_GROUP = "official.test"  # other tests use the sandbox's minimal CRDs, under the real names


def needs(kind):
    """A mark that skips the test where the folder has no CRD of that kind."""
    reason = f"optional check against the official CRD of {kind}: OFFICIAL_CRDS has none"
    return pytest.mark.skipif(not any(_texts(kind, _folder())), reason=reason)


@contextmanager
def official_crds(api, versions, folder=None):
    """Yields a function that returns an object as the server would store it, or raises ApiError.

    `versions` gives the version to check by kind, as in `{"InferencePool": "v1"}`.
    """
    paths, made = {}, []

    def store(manifest):
        kind, metadata = manifest["kind"], manifest["metadata"] | {"namespace": "default"}
        stored = api.create(
            f"{paths[kind]}?dryRun=All&fieldValidation=Strict",
            manifest | {"apiVersion": f"{_GROUP}/{versions[kind]}", "metadata": metadata},
        )
        return manifest | {"spec": stored["spec"]}

    try:
        for kind, version in versions.items():
            spec = YAML(typ="safe").load(next(_texts(kind, folder or _folder())))["spec"]
            plural = spec["names"]["plural"]
            (wanted,) = (each for each in spec["versions"] if each["name"] == version)
            spec = {
                "group": _GROUP,
                "scope": spec["scope"],
                "names": {"kind": kind, "plural": plural},
                "versions": [wanted | {"storage": True}],
            }
            api.create(_DEFINITIONS, {"metadata": {"name": f"{plural}.{_GROUP}"}, "spec": spec})
            made.append(f"{_DEFINITIONS}/{plural}.{_GROUP}")
            paths[kind] = f"/apis/{_GROUP}/{version}/namespaces/default/{plural}"
        eventually(lambda: all(map(api.get, paths.values())))
        yield store
    finally:
        for path in made:
            api.delete(path)


def _folder():
    return os.environ.get("OFFICIAL_CRDS")


def _texts(kind, folder):
    """Unparsed, since parsing every CRD of a release is slow."""
    for file in sorted(Path(folder).glob("*.yaml")) if folder else ():
        yield from (x for x in file.read_text().split("\n---") if f"\n    kind: {kind}\n" in x)
