"""A pod with the proxy, as processes on loopback: the rendered commands, in a kubelet's order."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from reconciler.render.sidecar import add_proxy
from reconciler.sandbox import traffic
from reconciler.sandbox.haproxy import add_haproxy
from reconciler.spec.policy import Policy
from reconciler.spec.proxy import Proxy, ProxyListener
from tests.support.programs import do_without, programs
from tests.support.waiting import eventually

HOST = "127.0.0.1"
SERVER = Path(__file__).with_name("silent_server.py")
RESTRICTED = {
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def search_path():
    """The caller's comes first, so that another version of HAProxy can be tried."""
    path = add_haproxy(programs(*traffic.PROGRAMS), print)
    return f"{os.environ['PATH']}:{path}" if path else do_without("haproxy or socat is missing")


def get(port, path, headers=None):
    connection = HTTPConnection(HOST, port, timeout=60)
    try:
        connection.request("GET", path, headers=headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


class ProxiedPod(ExitStack):
    def __init__(self, name="v1", **policy):
        super().__init__()
        self.http, self.grpc, self.metrics_port, *self.servers = free_ports(5)
        pairs = zip((self.http, self.grpc), self.servers, strict=True)
        listeners = tuple(ProxyListener(port=port, server=server) for port, server in pairs)
        spec = {"containers": [{"name": "app"}]}
        proxy = Proxy(listeners=listeners, metricsPort=self.metrics_port)
        add_proxy(spec, proxy, Policy.model_validate(policy))
        self._name, (self._app,), (self._sidecar,) = (
            name,
            spec["containers"],
            spec["initContainers"],
        )
        self._variables = {"PATH": search_path(), "POD_IP": HOST, "POD_IPS": HOST}

    def __enter__(self):
        with ExitStack() as started:
            started.push(self)
            self.proxy = self._start(self._sidecar["command"], env=self._variables)
            self.server = self._start(
                [sys.executable, SERVER, self._name, HOST, *map(str, self.servers)]
            )
            probe = self._sidecar["startupProbe"]["exec"]["command"]
            eventually(lambda: self._run(probe) == 0 or self.proxy.poll())
            assert self.proxy.poll() is None
            eventually(lambda: listens(self.servers[0]))
            self._threads = ThreadPoolExecutor()
            started.pop_all()
        return self

    def metrics(self):
        families = text_string_to_metric_families(get(self.metrics_port, "/metrics")[1])
        return {
            " ".join([sample.name, *sample.labels.values()]): sample.value
            for family in families
            for sample in family.samples
        }

    def restart_server(self):
        """What a failed liveness probe leads to: that container's hook alone, and SIGTERM."""
        hook = self._app["lifecycle"]["preStop"]["httpGet"]
        try:
            return get(hook["port"], hook["path"])[0]
        finally:
            self.server.terminate()

    def delete(self):
        """A future of how the two hooks ended, which start at once."""
        app = self._threads.submit(self.restart_server)
        hook = self._start(
            self._sidecar["lifecycle"]["preStop"]["exec"]["command"],
            env=self._variables,
            stdout=subprocess.DEVNULL,
        )
        return self._threads.submit(lambda: (app.result(), hook.wait()))

    def _run(self, command):
        return subprocess.run(command, env=self._variables, capture_output=True).returncode

    def _start(self, command, **options):
        process = self.enter_context(subprocess.Popen(command, process_group=0, **options))
        self.callback(_end, process)
        return process


def _end(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
