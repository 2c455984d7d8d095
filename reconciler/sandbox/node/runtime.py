"""What stands in for a container: a local process, in its pod's network and a root of its own."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from reconciler.core.objects import Manifest
from reconciler.sandbox import linux
from reconciler.sandbox.folder import SandboxFolder
from reconciler.sandbox.node.environment import Lookup, environment, expand
from reconciler.sandbox.node.images import IMAGES
from reconciler.sandbox.node.mounts import Mount, enter_root
from reconciler.sandbox.node.network import pod_network
from reconciler.sandbox.node.probes import answers
from reconciler.sandbox.node.volumes import volume_mounts, write_volumes
from reconciler.sandbox.processes import clean_environment

_BIN, _HOME = Path("/sandbox/bin"), Path("/sandbox/home")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Process(Protocol):
    def exit_code(self) -> int | None: ...
    def send(self, number: signal.Signals) -> None: ...

    def passes(self, handler: Manifest, timeout: float) -> bool:
        """Carries out a probe or a hook once."""

    def remove(self) -> int:
        """Kills what is left of the container, and returns its exit code."""


class PodSandbox(Protocol):
    def start(self, pod: Manifest, container: Manifest) -> Process:
        """Raises ConfigError, or else OSError or ValueError if the command cannot be run."""


class Runtime(Protocol):
    def sandbox(self, pod: Manifest, lookup: Lookup) -> AbstractContextManager[PodSandbox]:
        """What the pod's containers share. Raises ConfigError if a volume cannot be filled."""


class LocalRuntime:
    def __init__(self, folder: SandboxFolder, programs: Path) -> None:
        self._folder = folder
        self._programs = programs
        for name in ("bin", "root"):
            (folder.path / name).mkdir()
        for name in ("python", "python3"):
            (folder.path / "bin" / name).symlink_to(Path(sys.executable).resolve())

    @contextmanager
    def sandbox(self, pod: Manifest, lookup: Lookup) -> Iterator[PodSandbox]:
        files = self._folder.path / "pods" / pod["metadata"]["uid"]
        try:
            write_volumes(pod, files / "volumes", self._folder, lookup)
            with pod_network(pod["status"]["podIP"]) as network:
                yield _LocalSandbox(self._folder, self._programs, files, network, lookup)
        finally:
            shutil.rmtree(files, ignore_errors=True)


@dataclass(frozen=True)
class _Launch:
    container: Manifest
    address: str
    hostname: str
    command: list[str]
    variables: dict[str, str]
    mounts: list[Mount]
    log: Path


@dataclass(frozen=True)
class _LocalSandbox:
    folder: SandboxFolder
    programs: Path
    files: Path
    network: int
    lookup: Lookup

    def start(self, pod: Manifest, container: Manifest) -> Process:
        image, metadata = IMAGES[container["image"]], pod["metadata"]
        variables = environment(pod, container, self.lookup)
        command = [expand(word, variables) for word in container.get("command", [])]
        arguments = [expand(word, variables) for word in container.get("args", [])]
        if not command:
            command, arguments = list(image.entrypoint), arguments or list(image.arguments)

        home = self.files / "homes" / container["name"]
        home.mkdir(parents=True, exist_ok=True)
        mounts = [
            Mount(self.folder.path / "bin", _BIN, read_only=True),
            Mount(home, _HOME),
            *(Mount(file, Path(path), read_only=True) for path, file in image.files.items()),
            *volume_mounts(pod, container, self.files / "volumes", variables),
        ]
        hostname = pod["spec"].get("hostname") or metadata["name"][:63].rstrip("-.")
        defaults = clean_environment() | {
            "PATH": f"{_BIN}:{self.programs}:{_SYSTEM_PATH}",
            "HOME": str(_HOME),
            "HOSTNAME": hostname,
            "PYTHONPATH": "",
            "PYTHONUNBUFFERED": "1",
        }
        name = f"{metadata['namespace']}_{metadata['name']}"[:170]
        launch = _Launch(
            container,
            pod["status"]["podIP"],
            hostname,
            command + arguments,
            {**defaults, **image.variables, **variables},
            mounts,
            self.folder.log(f"pod_{name}_{container['name']}"),
        )
        return _LocalProcess(launch, self.network, self.folder.path / "root")


class _LocalProcess:
    def __init__(self, launch: _Launch, network: int, root: Path) -> None:
        self._launch = launch
        # A thread enters the namespaces and starts the commands, which saves a helper process.
        self._inside = ThreadPoolExecutor(1)
        try:
            self._inside.submit(linux.setns, network).result()
            self._inside.submit(linux.unshare, linux.CLONE_NEWUTS).result()
            self._inside.submit(socket.sethostname, launch.hostname).result()
            self._inside.submit(enter_root, root, launch.mounts).result()
            self._process = self._spawn(launch.command, group=0)
        except BaseException:
            self._inside.shutdown()
            raise

    def exit_code(self) -> int | None:
        code = self._process.poll()
        return None if code is None else _as_a_shell_reports(code)

    def send(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def passes(self, handler: Manifest, timeout: float) -> bool:
        if "exec" not in handler:
            return answers(self._launch.address, self._launch.container, handler, timeout)
        try:
            process = self._spawn(handler["exec"].get("command", []), group=self._process.pid)
        except (OSError, ValueError, RuntimeError):  # the last if it was removed meanwhile
            return False
        with suppress(subprocess.TimeoutExpired):
            process.wait(timeout)
        process.kill()
        return process.wait() == 0

    def remove(self) -> int:
        self._inside.shutdown()
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        return _as_a_shell_reports(self._process.wait())

    def _spawn(self, command: Sequence[str], group: int) -> subprocess.Popen[bytes]:
        with self._launch.log.open("ab") as log:
            return self._inside.submit(
                lambda: subprocess.Popen(
                    command,
                    env=self._launch.variables,
                    cwd=self._launch.container.get("workingDir", _HOME),
                    stdout=log,
                    stderr=log,
                    process_group=group,
                )
            ).result()


def _as_a_shell_reports(code: int) -> int:
    return code if code >= 0 else 128 - code
