"""Registers the nodes, and gives each pod that is scheduled on any node a worker."""

from collections.abc import Mapping
from ipaddress import IPv4Address
from itertools import cycle

from reconciler.core.objects import Manifest
from reconciler.sandbox.addresses import NODE_NAME, NODES, POD_ADDRESSES
from reconciler.sandbox.api import SandboxApi
from reconciler.sandbox.informer import changes, handle_changes
from reconciler.sandbox.node.runtime import Runtime
from reconciler.sandbox.node.worker import PodWorker

_CAPACITY = {"cpu": "256", "memory": "1Ti", "ephemeral-storage": "1Ti", "pods": "2000"}
_GPUS = {"nvidia.com/gpu": "4"}


def ready_node(name: str, address: str, devices: Mapping[str, str]) -> Manifest:
    capacity = {**_CAPACITY, **devices}
    labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}
    status = {
        "capacity": capacity,
        "allocatable": capacity,
        "addresses": [{"type": "InternalIP", "address": address}],
        "conditions": [{"type": "Ready", "status": "True", "reason": "StandInReady"}],
    }
    return {"metadata": {"name": name, "labels": labels}, "status": status}


def register_nodes(api: SandboxApi) -> None:
    for name, address in NODES.items():
        api.create("/api/v1/nodes", ready_node(name, address, _GPUS if name == NODE_NAME else {}))


def end_pods_of_deleted_nodes(api: SandboxApi) -> None:
    """Kubernetes' own garbage collector does the same, but only after about a minute."""

    def end_pods(node: Manifest) -> None:
        for pod in api.list(f"/api/v1/pods?fieldSelector=spec.nodeName={node['metadata']['name']}"):
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format_map(pod["metadata"])
            api.delete(path, {"gracePeriodSeconds": 0})

    handle_changes(api, "/api/v1/nodes", on_gone=end_pods)


def run_pods(api: SandboxApi, runtime: Runtime) -> None:
    workers: dict[str, PodWorker] = {}  # by the pod's uid
    # In turn, so that a request meant for a dead pod does not find its successor.
    addresses = (str(IPv4Address(number)) for number in cycle(POD_ADDRESSES))

    def new_worker(pod: Manifest) -> PodWorker:
        taken = {worker.address for worker in workers.values()}
        return PodWorker(api, runtime, pod, next(x for x in addresses if x not in taken))

    for uid, pod in changes(api, "/api/v1/pods?fieldSelector=spec.nodeName!="):
        if pod is None:
            if uid in workers:
                workers.pop(uid).abandon()
        elif uid in workers:
            workers[uid].update(pod)
        else:
            workers[uid] = new_worker(pod)
            workers[uid].start()
