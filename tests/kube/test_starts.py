"""Which pods count as starting, and until when."""

import pytest

from reconciler.kube.pods import trim_pod
from reconciler.kube.starts import starts_in
from reconciler.rollout.starts import Start

BEGAN = 60
RUNNING = {"state": {"running": {"startedAt": "1970-01-01T00:01:00Z"}}, "restartCount": 0}
PROBE = {"startupProbe": {"initialDelaySeconds": 60, "periodSeconds": 10, "failureThreshold": 120}}
DELAY = {"readinessProbe": {"initialDelaySeconds": 900}}


def starts(container, status, after=0, sidecar=None):
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "shop"},
        "spec": {"containers": [{"name": "app", **container}]},
        "status": {"containerStatuses": [{"name": "app", **status}]},
    }
    if sidecar:
        pod["spec"]["initContainers"] = [{"name": "side", "restartPolicy": "Always", **sidecar}]
        pod["status"]["initContainerStatuses"] = [{"name": sidecar.get("name", "side"), **RUNNING}]
    return starts_in([trim_pod(pod)["summary"]], BEGAN + after)


@pytest.mark.parametrize(
    ("container", "status", "seconds"),
    [
        (PROBE, RUNNING, 1260),
        ({"startupProbe": {"tcpSocket": {"port": 80}}}, RUNNING, 30),
        ({"startupProbe": {"periodSeconds": 1, "timeoutSeconds": 5}}, RUNNING, 15),
        (DELAY, RUNNING | {"started": True}, 900),
        (PROBE | DELAY, RUNNING, 1260),
        (PROBE | DELAY, RUNNING | {"started": True}, 900),
    ],
)
def test_a_container_has_as_long_as_the_kubelet_gives_it(container, status, seconds):
    assert starts(container, status, seconds) == (Start("app", seconds),)
    assert starts(container, status, seconds + 1) == ()


@pytest.mark.parametrize(
    "status",
    [
        RUNNING | {"restartCount": 1},
        RUNNING | {"started": True},
        {"state": {"waiting": {"reason": "ImagePullBackOff"}}},
        {"state": {"terminated": {"exitCode": 137}}},
    ],
)
def test_only_a_first_run_that_has_yet_to_pass_its_probe_counts(status):
    assert starts(PROBE, status) == ()


def test_a_native_sidecar_counts():
    waiting = {"state": {"waiting": {"reason": "PodInitializing"}}}
    assert starts({}, waiting, sidecar=PROBE) == (Start("side", 1260),)
