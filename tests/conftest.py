import os
import secrets
import shutil

import pytest

from reconciler.core.objects import dig
from reconciler.sandbox.cluster import SandboxUnavailable
from tests.support.charts import helm_folder
from tests.support.programs import KUSTOMIZE, do_without, programs
from tests.support.project import Project
from tests.support.schedule import CLUSTERS
from tests.support.waiting import eventually
from tests.support.witness import occupies

_ACTIVE = {
    "apis/gateway.networking.k8s.io/v1": ("httproutes", "grpcroutes"),
    "apis/autoscaling/v2": ("horizontalpodautoscalers",),
    "apis/apps/v1": ("deployments", "replicasets", "statefulsets", "daemonsets"),
    "apis/batch/v1": ("cronjobs", "jobs"),
    "api/v1": ("services", "pods"),
}


@pytest.fixture
def sandbox(pytestconfig):
    """One cluster for the whole run. Tests run on it side by side, each in its `namespace`."""
    try:
        return pytestconfig.stash[CLUSTERS].join()
    except SandboxUnavailable as error:
        do_without(str(error))


@pytest.fixture
def gateway(sandbox):
    """The URL of Gateway default/web."""
    return sandbox.gateway


@pytest.fixture
def namespace(sandbox):
    """The name of a namespace that does not exist yet."""
    name = f"test-{secrets.token_hex(4)}"
    yield name
    # Deleting the namespace would ask for every kind several times. Only these go on costing.
    for group, plurals in _ACTIVE.items():
        for plural in plurals:
            path = f"/{group}/namespaces/{name}/{plural}"
            sandbox.api.delete(path, {"propagationPolicy": "Background"})


@pytest.fixture
def gpus(sandbox, pytestconfig):
    """The node's four GPUs, all free, and for this test only."""

    def holders():
        return [
            pod["metadata"]["name"]
            for pod in filter(occupies, sandbox.api.list("/api/v1/pods"))
            for container in pod["spec"]["containers"]
            if "nodeName" in pod["spec"] and dig(container, "resources", "limits", "nvidia.com/gpu")
        ]

    with pytestconfig.stash[CLUSTERS].lock("gpus"):
        eventually(lambda: not holders())
        yield


@pytest.fixture(scope="session")
def ssh_keygen():
    """Puts it on the PATH, if this machine has none."""
    if not shutil.which("ssh-keygen"):
        os.environ["PATH"] += os.pathsep + str(programs("openssh"))


@pytest.fixture
def helm_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(helm_folder()), prepend=os.pathsep)


@pytest.fixture
def kustomize_on_path(monkeypatch):
    monkeypatch.setenv("PATH", str(programs(KUSTOMIZE)), prepend=os.pathsep)


@pytest.fixture
def project(sandbox, namespace, tmp_path):
    """A Git remote with nothing in it yet, and the means to run the controller on it."""
    with Project(sandbox, namespace, tmp_path) as project:
        yield project
