"""A real OCI registry and a chart repository on loopback, with charts that helm has packaged."""

import base64
import json
import re
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

from tests.support.charts import helm_folder
from tests.support.programs import debian_packages
from tests.support.servers import on_loopback
from tests.support.waiting import eventually

USER, PASSWORD = "reader", "hunter2"
LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
_BCRYPT = "$2b$04$b40sPKgYsormueIOL7LpFOUSsJb3mlduSrJ8tFNWvdw3CIAkvJbGG"  # of PASSWORD


def helm(folder, *arguments):
    command = [helm_folder() / "helm", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env={"HOME": folder}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def package(folder, files):
    """Returns the archive, in a new folder inside `folder`."""
    place = Path(tempfile.mkdtemp(dir=folder))
    helm(place, "package", write(place / "chart", files))
    return next(place.glob("*.tgz"))


class Registry:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port
        self.url = f"oci://127.0.0.1:{port}/charts"

    def push(self, files):
        """Returns the manifest's digest."""
        pushed = helm(self.folder, "push", package(self.folder, files), self.url, "--plain-http")
        return re.search(r"sha256:\w+", pushed)[0]


@contextmanager
def registry(folder, *, login=False, certificates=None):
    """Two that are given one folder serve the same charts."""
    folder.mkdir(exist_ok=True)
    own = Path(tempfile.mkdtemp(dir=folder))
    config = {"version": "0.1", "http": {"addr": "127.0.0.1:0"}}
    config["storage"] = {"filesystem": {"rootdirectory": str(folder / "storage")}}
    if login:
        write(own, {"htpasswd": f"{USER}:{_BCRYPT}\n"})
        config["auth"] = {"htpasswd": {"realm": "test", "path": str(own / "htpasswd")}}
    if certificates:
        files = {"certificate": "server.pem", "key": "server.key"}
        config["http"]["tls"] = {key: str(certificates / name) for key, name in files.items()}
    write(own, {"config.yaml": json.dumps(config)})
    command = [
        debian_packages("docker-registry") / "usr/bin/docker-registry",
        "serve",
        own / "config.yaml",
    ]
    with (
        (own / "log").open("w") as log,
        subprocess.Popen(command, env={}, stdout=log, stderr=log) as process,
    ):
        try:
            listening = partial(re.search, r"listening on 127.0.0.1:(\d+)")
            yield Registry(folder, int(eventually(lambda: listening((own / "log").read_text()))[1]))
        finally:
            process.kill()


@contextmanager
def chart_repository(folder, *, login=False):
    """`logins` has the Authorization header of each request, or None."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            server.logins.append(given := self.headers["Authorization"])
            if login and given != f"Basic {LOGIN}":
                self.send_response(401, f"Not with {given}")
                self.send_header("WWW-Authenticate", 'Basic realm="test"')
                self.send_header("Content-Length", "0")
                self.end_headers()
            else:
                super().do_GET()

        def log_message(self, *_):
            pass

    def push(files, served_from=None):
        archive = package(folder.parent, files)
        archive = archive.replace(folder / archive.name)
        helm(folder, "repo", "index", ".", *([f"--url={served_from}"] if served_from else []))
        return archive

    folder.mkdir(exist_ok=True)
    with on_loopback(partial(Handler, directory=folder)) as server:
        server.logins, server.push = [], push
        yield server


@contextmanager
def unreliable(port):
    """Passes connections on to `port`. Set `is_down` to drop them, or clear `flows` to stall."""

    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            server.connections += 1
            if server.flows.wait() and not server.is_down:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as other:
                    threading.Thread(target=copy, args=(self.request, other), daemon=True).start()
                    copy(other, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads, server.is_down, server.connections = True, False, 0
        server.flows = threading.Event()
        server.flows.set()
        server.url = f"oci://127.0.0.1:{server.server_address[1]}/charts"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.flows.set()
            server.shutdown()
