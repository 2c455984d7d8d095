"""Callers inside the cluster keep their connections to a server that dies at once on SIGTERM."""

from operator import itemgetter
from pathlib import Path

import grpc
import pytest

from tests.support.cluster_ips import cluster_address, forwarded
from tests.support.kept_callers import Callers, over_grpc, over_http
from tests.support.project import policy
from tests.support.proxied import HOST, RESTRICTED, SERVER, search_path
from tests.support.waiting import eventually

SECONDS = 0.2  # of each request
LENIENT = {
    "acceptable": {"ratio": 1.1, "margin": "20%"},
    "unacceptable": {"ratio": 1.2, "margin": "60%"},
}


def service(project, version):
    container = {
        "name": "app",
        "image": "python:3.13-slim",
        "command": ["python", str(SERVER), version, "0.0.0.0", "8080", "9000"],
        "env": [{"name": "PYTHONPATH", "value": str(Path(grpc.__file__).parents[1])}],
        "readinessProbe": {"httpGet": {"path": "/", "port": 8080}},
        "securityContext": RESTRICTED,
    }
    ports = [{"name": "http", "port": 80, "targetPort": 8080}, {"name": "grpc", "port": 9000}]
    template = {"spec": {"containers": [container]}}
    return project.service(version, proxy=True, ports=ports, template=template)


@pytest.mark.usefixtures("gateway")
def test_a_judged_rollout_and_an_eviction_lose_no_request(project, sandbox):
    search_path()
    judge = {"preset": "http", "prometheus": {"address": sandbox.prometheus}}
    judge |= {"warmUp": "0s", "interval": "1s", "minDuration": "2s"}
    judge["tolerance"] = dict.fromkeys(("errors", "latency"), LENIENT)
    enforced = {"pod-security.kubernetes.io/enforce": "restricted"}
    metadata = {"name": project.namespace, "labels": enforced}
    project.api.create("/api/v1/namespaces", {"metadata": metadata})
    rules = policy(drain="3s", stages=[{"traffic": 50, "judge": judge}])
    project.deploy(shop=service(project, "v1"), policy=rules)

    targets = (cluster_address(project.api, project.namespace, "shop", port) for port in (80, 9000))
    web, rpc = (project.enter_context(forwarded(sandbox, each)) for each in targets)
    address = HOST, int(web.rpartition(":")[2])
    for connect in (over_http(lambda: address, 0), over_grpc(rpc, 0)):
        with connect as call:
            eventually(lambda call=call: call() == "v1")

    pods = project.watch_pods()
    with (
        Callers(lambda: over_http(lambda: address, SECONDS)) as http,
        Callers(lambda: over_grpc(rpc, SECONDS)) as calls,
    ):
        commit = project.push(shop=service(project, "v2"))
        project.reaches(commit=commit, phase="Healthy", drainsBy="proxy")
        eventually(lambda: len(project.pods()) == 2 and http.latest == calls.latest == {"v2"})
        assert pods.peak == 3

        # The older one, as most callers have moved to it.
        evicted = min(
            (pod["metadata"] for pod in project.pods()), key=itemgetter("creationTimestamp")
        )
        name = evicted["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        project.api.create(f"{project.path('pods', name)}/eviction", eviction)
        eventually(lambda: evicted["uid"] not in project.pod_ids() and len(project.ready()) == 2)

    print(http.answers, calls.answers)
    assert set(http.answers) == set(calls.answers) == {"v1", "v2"}
