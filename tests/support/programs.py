"""Real programs for tests, and what happens where they cannot be had."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import pytest

from deploy.programs import spec_of
from reconciler.core.objects import digest
from reconciler.sandbox.errors import SandboxUnavailable
from reconciler.sandbox.programs import fetch_programs

HELM, KUSTOMIZE, SOPS = map(spec_of, ("helm", "kustomize", "sops"))  # as in the image

_ALLOWED = ContextVar("allowed", default=True)


@contextmanager
def no_programs():
    """Around a test that says it needs none, so that it fails here and not only offline."""
    token = _ALLOWED.set(False)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def check_marked():
    if not _ALLOWED.get():
        pytest.fail("This test needs an outside program, so give it `@pytest.mark.program`.")


def do_without(reason):
    """Skips the test, or in CI fails it."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI may not skip this test. {reason}", pytrace=False)
    pytest.skip(reason)


def programs(*specs):
    """Their `bin` folder."""
    check_marked()
    try:
        return fetch_programs(specs)
    except SandboxUnavailable as error:
        do_without(str(error))


def debian_packages(*names):
    """The folder into which they are unpacked. Nothing is installed."""
    check_marked()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reconciler"
    if (root := cache / f"debian-{digest(names)}").exists():
        return root
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        fetch = ["apt-get", "download", *names]
        if not shutil.which("apt-get") or subprocess.run(fetch, cwd=folder).returncode:
            do_without(f"apt-get did not fetch {', '.join(names)}")
        for package in Path(folder).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, "root"], cwd=folder, check=True)
        with suppress(OSError):  # another test was quicker
            Path(folder, "root").rename(root)
    return root
