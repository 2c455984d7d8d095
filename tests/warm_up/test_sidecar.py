"""The sidecar's command, as a process on loopback before a server that records what it gets."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reconciler.render.warm_up import add_warm_up
from reconciler.sandbox.node.environment import expand
from reconciler.spec.warm_up import WarmUp
from tests.support.proxied import HOST, free_ports, get, listens, search_path
from tests.support.waiting import eventually

pytestmark = pytest.mark.program


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.got.append((self.command, self.path, dict(self.headers), body))
        self.send_response_only(self.server.code)
        self.end_headers()
        self.wfile.write(b"data: first\n")
        self.server.may_end.wait()

    do_POST = do_GET


class Pod:
    def __init__(self, folder):
        self.port, self.ready_port = free_ports(2)
        self.log = folder / "log"

    def is_ready(self):
        return listens(self.ready_port) and get(self.ready_port, "/warm")[0] == 200

    @contextmanager
    def server(self, code=200, hangs=False):
        with ThreadingHTTPServer((HOST, self.port), Handler) as server:
            server.got, server.code, server.may_end = [], code, threading.Event()
            if not hangs:
                server.may_end.set()
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            try:
                yield server
            finally:
                server.may_end.set()
                server.shutdown()

    @contextmanager
    def sidecar(self, *requests, secret=""):
        spec, requests = {"containers": []}, [{"port": self.port, **each} for each in requests]
        add_warm_up(spec, WarmUp(requests=requests, readyPort=self.ready_port))
        (container,), variables = spec["initContainers"], {}
        for each in container["env"]:
            given = HOST if each["name"] == "POD_IP" else secret
            variables[each["name"]] = expand(each["value"], variables) if "value" in each else given
        command = [expand(word, variables) for word in container["command"]]
        with self.log.open("w") as log:
            process = subprocess.Popen(
                command,
                env=variables | {"PATH": search_path()},
                cwd=self.log.parent,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        try:
            yield
            process.send_signal(signal.SIGUSR1)  # the image's stop signal
            assert process.wait(5) == 0
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def test_requests_arrive_in_order_as_they_were_written(tmp_path):
    pod, odd = Pod(tmp_path), "$(POD_IP)$$`touch${IFS}x`$(touch${IFS}x);'\"%s\\n"
    body = f"{odd}\nEND\né\n\n"
    token = {
        "name": "Authorization",
        "prefix": "Bearer ",
        "secretKeyRef": {"name": "a", "key": "b"},
    }
    first = {"method": "POST", "path": f"/?{odd}", "headers": {"X-Odd": odd}, "body": body}
    second = {"method": "POST", "body": '{"a": 1}', "count": 3, "secretHeaders": [token]}
    with pod.server() as server, pod.sidecar(first, second, secret=f"{odd}\n"):
        eventually(pod.is_ready)
    (method, path, headers, got), *rest = server.got
    assert (method, path, headers["X-Odd"], got) == ("POST", f"/?{odd}", odd, body)
    sent = [(headers["Authorization"], headers["Content-Type"]) for _, _, headers, _ in rest]
    assert sent == [(f"Bearer {odd}", "application/json")] * 3
    assert list(tmp_path.iterdir()) == [pod.log]


def test_it_is_unready_while_a_request_fails_and_says_why_once(tmp_path):
    pod = Pod(tmp_path)
    with pod.server(code=503) as server, pod.sidecar({}):
        eventually(lambda: len(server.got) >= 3)
        assert not pod.is_ready()
        assert pod.log.read_text().count("request 1 failed: HTTP/1.0 503") == 1
        server.code = 200
        eventually(pod.is_ready)


def test_a_stream_counts_only_once_it_has_ended(tmp_path):
    pod = Pod(tmp_path)
    with pod.server(hangs=True) as server, pod.sidecar({"timeout": "1s"}):
        eventually(lambda: "no whole answer in 1 s" in pod.log.read_text())
        assert not pod.is_ready()
        server.may_end.set()
        eventually(pod.is_ready)


def test_a_server_that_starts_late_or_again_is_warmed_each_time(tmp_path):
    pod = Pod(tmp_path)
    with pod.sidecar({"count": 2}):
        eventually(lambda: "waiting for the server" in pod.log.read_text())
        for _ in range(2):
            eventually(lambda: not listens(pod.ready_port))
            with pod.server() as server:
                eventually(pod.is_ready)
                assert len(server.got) == 2
