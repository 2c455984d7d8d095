"""The process that holds the private network: the nodes, kube-proxy, Traefik and Prometheus.

It runs in the sandbox's folder. Its arguments are the programs' folder, the API server's port, and
the descriptors of the host's listeners for the gateway and Prometheus.
"""

import json
import os
import resource
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from reconciler.sandbox.addresses import (
    API_SOCKET,
    EGRESS_SOCKET,
    GATEWAY_PORT,
    NODE_ADDRESS,
    PROMETHEUS_PORT,
)
from reconciler.sandbox.folder import SandboxFolder
from reconciler.sandbox.isolation import isolate
from reconciler.sandbox.node.node import end_pods_of_deleted_nodes, register_nodes, run_pods
from reconciler.sandbox.node.runtime import LocalRuntime
from reconciler.sandbox.processes import flags, python_module
from reconciler.sandbox.provisioner import start_provisioner
from reconciler.sandbox.relay import CONNECT, relay_command

_GATEWAY = f"{NODE_ADDRESS}:{GATEWAY_PORT}"
_PROMETHEUS = f"{NODE_ADDRESS}:{PROMETHEUS_PORT}"

_TRAEFIK = {
    "entryPoints.web.address": _GATEWAY,
    "providers.kubernetesCRD": "true",
    "providers.kubernetesGateway": "true",
    "providers.kubernetesIngressNGINX": "true",
    # Quick, yet slow enough that a pod which dies without draining loses requests.
    "providers.providersThrottleDuration": "200ms",
    "global.checkNewVersion": "false",
    "global.sendAnonymousUsage": "false",
}

_RELABELLING = [
    {"action": "keep", "source_labels": ["__meta_kubernetes_pod_phase"], "regex": "Running"},
    {"action": "labelmap", "regex": "__meta_kubernetes_pod_label_(.+)"},
    {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
    {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
    {
        "source_labels": ["__address__"],
        "regex": "([^:]+)",  # the container declares no port
        "replacement": "$1:8080",
        "target_label": "__address__",
    },
]


def _start_essential(command: Sequence[str | Path], pass_fds: Sequence[int] = ()) -> None:
    """Starts a program without which the network is of no use: its end is ours too."""
    process = subprocess.Popen(command, pass_fds=pass_fds)

    def follow() -> None:
        print(f"{command} ended with status {process.wait()}", file=sys.stderr, flush=True)
        os._exit(1)

    threading.Thread(target=follow, daemon=True).start()


def _start_add_ons(folder: SandboxFolder, programs: Path) -> None:
    kubeconfig = os.environ["KUBECONFIG"] = str(folder.kubeconfig("add-ons"))
    _start_essential(python_module("kube_proxy"))
    _start_essential([programs / "traefik", *flags(_TRAEFIK)])

    job = {
        "job_name": "pods",
        "kubernetes_sd_configs": [{"role": "pod", "kubeconfig_file": kubeconfig}],
        "relabel_configs": _RELABELLING,
    }
    config = folder.path / "prometheus.json"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    prometheus = {
        "config.file": config,
        "storage.tsdb.path": "prometheus",
        "web.listen-address": _PROMETHEUS,
        "log.level": "warn",
    }
    _start_essential([programs / "prometheus", *flags(prometheus)])


def main(programs: Path, api_port: int, gateway_fd: int, prometheus_fd: int) -> None:
    folder = SandboxFolder(Path.cwd())
    # Each pod holds a descriptor of its network.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    isolate()
    # The API server has the same address in here as outside, so the same kubeconfigs work.
    with socket.create_server(("127.0.0.1", api_port)) as api:
        targets: dict[int | str, str] = {
            api.fileno(): API_SOCKET,
            gateway_fd: _GATEWAY,
            prometheus_fd: _PROMETHEUS,
            EGRESS_SOCKET: CONNECT,
        }
        _start_essential(relay_command(targets), pass_fds=[api.fileno(), gateway_fd, prometheus_fd])
    _start_add_ons(folder, programs)
    node = folder.api("node")
    start_provisioner(node, folder)
    end_pods_of_deleted_nodes(node)
    register_nodes(node)
    run_pods(node, LocalRuntime(folder, programs))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
