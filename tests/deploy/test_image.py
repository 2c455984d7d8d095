"""The image cannot be built in a test, but the step that fetches its programs can be run."""

import subprocess

import pytest

from deploy import programs as image
from reconciler.sandbox.errors import SandboxUnavailable
from tests.support.programs import programs

pytestmark = [pytest.mark.program, pytest.mark.slow]

ASKS = {
    "helm": ["version"],
    "kustomize": ["version"],
    "sops": ["--version", "--disable-version-check"],
}


def test_each_program_runs_alone_at_its_version(tmp_path):
    for name in image.PROGRAMS:
        programs(image.spec_of(name))
    image.install(tmp_path)
    for name, (_, version, _) in image.PROGRAMS.items():
        command = [tmp_path / name, *ASKS[name]]
        assert version in subprocess.check_output(command, env={}, text=True)


def test_a_package_with_another_checksum_is_refused(tmp_path, monkeypatch):
    programs(spec := image.spec_of("kustomize"))
    if "sha256" not in spec:
        pytest.skip("No checksums are pinned for this platform.")
    pinned = (*image.PROGRAMS["kustomize"][:2], "0" * 64)
    monkeypatch.setattr(image, "PROGRAMS", {"kustomize": pinned})
    with pytest.raises(SandboxUnavailable, match="No candidates"):
        image.install(tmp_path)
