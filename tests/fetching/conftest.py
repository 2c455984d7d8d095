import shutil

import pytest

from tests.support.origin import Origin


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with no logins and an empty cache."""
    monkeypatch.setenv("HELM_CONFIG_HOME", str(tmp_path / "helm"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.setenv("RECONCILER_CACHE", str(tmp_path / "cache"))
    return tmp_path


@pytest.fixture
def forget(home):
    return lambda: shutil.rmtree(home / "cache", ignore_errors=True)


@pytest.fixture
def origin(home):
    return Origin(home / "site")
