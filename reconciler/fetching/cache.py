"""What was fetched, on disk. Several processes may share it, and nothing in it is precious.

`archives/` holds each archive under its SHA-256, which is checked at every read. `sources/` says
which archive each source gave, and outlasts it: a version keeps its meaning when it is fetched
again. Each file appears by one rename, so there are no locks.
"""

import os
import tempfile
import time
from contextlib import suppress
from dataclasses import astuple
from hashlib import sha256
from pathlib import Path

from reconciler.core.errors import Unreachable
from reconciler.core.objects import digest
from reconciler.fetching.sources import Download, Source

MAX_BYTES = 512 * 2**20
_UNFINISHED = "unfinished-"
_BLOCK = 4096  # the least that a file takes


class FetchCache:
    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self._folder, self._max_bytes = folder, max_bytes

    def digest_of(self, source: Source) -> str:
        """As it was first fetched, or empty."""
        return self._entry(source)[0]

    def get(self, source: Source) -> Download | None:
        known, name = self._entry(source)
        with suppress(OSError):
            archive = (path := self._folder / "archives" / name).read_bytes()
            if sha256(archive).hexdigest() == name:
                with suppress(OSError):  # a cache that is mounted read-only still serves
                    os.utime(path)
                    os.utime(self._path_of(source))
                return Download(known, archive)
        return None

    def put(self, source: Source, download: Download) -> None:
        name, for_sources = sha256(download.archive).hexdigest(), self._max_bytes // 16
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            archives = self._folder / "archives"
            _write(archives / name, download.archive, self._max_bytes - for_sources)
            _write(self._path_of(source), f"{download.digest} {name}".encode(), for_sources)
        except OSError as error:
            raise Unreachable(f"cannot keep a cache in {self._folder}: {error.strerror}") from None

    def _path_of(self, source: Source) -> Path:
        return self._folder / "sources" / digest(astuple(source), 64)

    def _entry(self, source: Source) -> tuple[str, str]:
        with suppress(OSError, ValueError):
            known, name = self._path_of(source).read_text().split()
            return known, name
        return "", ""


def _write(path: Path, content: bytes, room: int) -> None:
    path.parent.mkdir(exist_ok=True)
    _evict(path.parent, room - max(len(content), _BLOCK))
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=_UNFINISHED, delete=False) as file:
        file.write(content)
    Path(file.name).replace(path)


def _evict(folder: Path, room: int) -> None:
    """The least recently used go first, and in time so does what a killed process left."""
    found = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            status = path.stat()
            if not path.name.startswith(_UNFINISHED) or status.st_mtime < time.time() - 3600:
                found.append((status.st_mtime_ns, max(status.st_size, _BLOCK), path))
    for _, size, path in sorted(found, reverse=True):
        if (room := room - size) < 0:
            path.unlink(missing_ok=True)
