from pathlib import Path

from reconciler.core.objects import dig
from tests.sandbox.pods import python
from tests.support.nodes import added_node, on_nodes_of
from tests.support.waiting import eventually

# Adds a line to its volume at each start, and serves the volume.
WRITER = """
import http.server, os, socket
os.chdir("/data")
with open("starts", "a") as file:
    print(socket.gethostname(), os.environ["INDEX"], os.environ["NODE"], file=file)
http.server.test(http.server.SimpleHTTPRequestHandler, port=8080, bind="0.0.0.0")
"""
FIELDS = {"INDEX": "metadata.labels['apps.kubernetes.io/pod-index']", "NODE": "spec.nodeName"}


def create(pods, plural, volumes=(), **spec):
    container = python(
        WRITER,
        name="main",
        env=[{"name": k, "valueFrom": {"fieldRef": {"fieldPath": v}}} for k, v in FIELDS.items()],
        volumeMounts=[{"name": "data", "mountPath": "/data"}],
        readinessProbe={"tcpSocket": {"port": 8080}},
    )
    pod = {"containers": [container], "volumes": volumes, **on_nodes_of(pods.namespace)}
    spec["selector"] = {"matchLabels": {"app": "db"}}
    spec["template"] = {"metadata": {"labels": {"app": "db"}}, "spec": pod}
    path = f"/apis/apps/v1/namespaces/{pods.namespace}/{plural}"
    pods.api.create(path, {"metadata": {"name": "db"}, "spec": spec})
    return f"{path}/db"


def ready_on(pods, node):
    return [
        pod["metadata"]["name"]
        for pod in pods.api.list(f"{pods.root}/pods?fieldSelector=spec.nodeName={node}")
        if dig(pod, "status", "containerStatuses", default=[{}])[0].get("ready")
    ]


def starts(pods, name):
    return [line.split() for line in pods.fetch(f"{name}:8080", "/starts").splitlines()]


def test_a_claim_keeps_its_files_when_its_pod_moves_to_another_node(pods, sandbox):
    disk = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": disk}]
    with added_node(pods.api, reserved_for=pods.namespace) as first:
        path = create(pods, "statefulsets", replicas=2, volumeClaimTemplates=claims)
        eventually(lambda: len(ready_on(pods, first)) == 2)
    with added_node(pods.api, reserved_for=pods.namespace) as second:
        eventually(lambda: len(ready_on(pods, second)) == 2)
        for index in "01":
            name = f"db-{index}"
            assert starts(pods, name) == [[name, index, first], [name, index, second]]
        pods.api.delete(path)

    claim = f"{pods.root}/persistentvolumeclaims/data-db-0"
    volume = f"/api/v1/persistentvolumes/{pods.api.get(claim)['spec']['volumeName']}"
    files = Path(pods.api.get(volume)["spec"]["hostPath"]["path"])
    assert files.is_relative_to(sandbox.kubeconfig.parent)
    assert (files / "starts").exists()
    pods.api.delete(claim)
    eventually(lambda: not pods.api.get(volume))
    assert not files.exists()


def test_a_node_agent_follows_the_nodes_and_has_a_host_path_on_each(pods, tmp_path):
    create(pods, "daemonsets", [{"name": "data", "hostPath": {"path": str(tmp_path)}}])
    with added_node(pods.api, reserved_for=pods.namespace) as staying:
        with added_node(pods.api, reserved_for=pods.namespace) as leaving:
            [gone] = eventually(lambda: ready_on(pods, leaving))
            assert starts(pods, gone) == [[gone, leaving]]
        eventually(lambda: not pods.get(gone), timeout=30)

        [old] = eventually(lambda: ready_on(pods, staying))
        pods.delete(old)
        [new] = eventually(lambda: ready_on(pods, staying))
        assert starts(pods, new) == [[old, staying], [new, staying]]
    assert not list(tmp_path.iterdir())


def test_an_added_node_offers_its_labels_and_gpus(pods):
    eight = {"limits": {"nvidia.com/gpu": 8}}
    container = python("import signal; signal.pause()", resources=eight)
    spec = on_nodes_of(pods.namespace)
    spec["nodeSelector"] |= {"pool": "large"}
    with added_node(pods.api, labels={"pool": "large"}, gpus=8, reserved_for=pods.namespace):
        pods.create("a", container, **spec)
        pods.wait_until_ready("a")
        pods.create("b", container, **spec)
        eventually(lambda: pods.conditions("b").get("PodScheduled") == "Unschedulable")
