"""Fetches programs from conda-forge, once for each set of specs."""

import asyncio
import fcntl
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from reconciler.core.objects import digest
from reconciler.sandbox.errors import SandboxUnavailable

Progress = Callable[[str], None]


def silent(_message: str) -> None:
    """Reports no progress."""


def cache_folder() -> Path:
    return (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "reconciler"
    )


def fetch_programs(specs: Sequence[str], on_progress: Progress = silent) -> Path:
    """The `bin` folder of a cached installation of `specs`, such as `["etcd=3.4"]`."""
    cache = cache_folder()
    prefix = cache / "programs" / digest(sorted(set(specs)))
    if not (prefix / "complete").exists():
        try:
            _fetch_alone(specs, prefix, cache, on_progress)
        except Exception as error:  # rattler's errors share no base class
            raise SandboxUnavailable(
                f"Cannot fetch {', '.join(specs)} from conda-forge: {str(error).strip()}\n"
                "To do without the sandbox, start a cluster with kind or minikube and run "
                "`reconciler demo --context NAME`."
            ) from error
    return prefix / "bin"


def _fetch_alone(specs: Sequence[str], prefix: Path, cache: Path, on_progress: Progress) -> None:
    # Packages have their prefix written into them, so a finished one cannot be moved into place.
    # A marker, written last, tells it from one that was interrupted.
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_progress("Waiting for another process to fetch the same programs")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "complete").exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(_install(specs, prefix, cache, on_progress))
        (prefix / "complete").touch()


async def _install(specs: Sequence[str], prefix: Path, cache: Path, on_progress: Progress) -> None:
    # Imported late: a warm cache has no use for it.
    from rattler import Gateway, VirtualPackage, install, solve
    from rattler.install import InstallerReporter

    on_progress(f"Looking up {', '.join(specs)} on conda-forge")
    records = await solve(
        ["conda-forge"],
        specs,
        gateway=Gateway(cache_dir=cache / "index"),
        virtual_packages=VirtualPackage.detect(),
    )

    class Reporter(InstallerReporter):
        def on_link_start(self, operation: int, package_name: str) -> int:
            on_progress(f"Fetched {package_name}")
            return operation

    megabytes = sum(record.size or 0 for record in records) / 1e6
    on_progress(f"Fetching {megabytes:.0f} MB into {cache}, for this run and later ones")
    reporter = Reporter()  # type: ignore[abstract]  # the other callbacks do nothing by default
    await install(records, prefix, cache / "packages", show_progress=False, reporter=reporter)
