"""Reads and writes archives. One is only ever unpacked into memory, so no name in it is a path."""

import gzip
import io
import tarfile
import zlib
from functools import partial
from hashlib import sha256
from typing import IO, cast

from reconciler.core.errors import BadInput
from reconciler.core.files import File, Files

MAX_ARCHIVE_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_FILES = 100_000
TOO_LARGE = (
    f"it is larger than {MAX_ARCHIVE_BYTES // 2**20} MiB, or holds more than {MAX_FILES:,} files "
    f"or {MAX_UNPACKED_BYTES // 2**20} MiB"
)


class _Bounded(gzip.GzipFile):
    """Headers count too, as one can claim any length."""

    def read(self, size: int | None = -1) -> bytes:
        if self.tell() > MAX_UNPACKED_BYTES:
            raise BadInput(TOO_LARGE)
        return super().read(size)


def unpack(archive: bytes) -> Files:
    """By their paths inside its top folder. They stay compressed, since a base uses only a few."""
    files: dict[str, File] = {}
    try:
        with tarfile.open(fileobj=_Bounded(fileobj=io.BytesIO(archive)), mode="r|") as tar:
            for count, member in enumerate(tar):
                if count >= MAX_FILES or member.size > MAX_ARCHIVE_BYTES:
                    raise BadInput(TOO_LARGE)
                if member.issym():
                    content = member.linkname.encode(errors="surrogateescape")
                elif member.isfile() and not member.issparse():
                    content = cast(IO[bytes], tar.extractfile(member)).read()
                else:
                    continue
                read = partial(zlib.decompress, zlib.compress(content, 1))
                file = File(sha256(content).hexdigest(), len(content), read, member.issym())
                files[_inside(member.name)] = file
    except (OSError, EOFError, ValueError, RecursionError, tarfile.TarError, zlib.error):
        raise BadInput("what the server sent is not an archive") from None
    files.pop("", None)
    return files


def pack(files: Files) -> bytes:
    if len(files) > MAX_FILES or sum(each.size for each in files.values()) > MAX_UNPACKED_BYTES:
        raise BadInput(TOO_LARGE)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        for path, file in files.items():
            member, content = tarfile.TarInfo(f"top/{path}"), file.read()
            if file.link:
                member.type, member.linkname = tarfile.SYMTYPE, content.decode(errors="replace")
            else:
                member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def _inside(name: str) -> str:
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if name.startswith("/") or ".." in parts or "\0" in name:
        raise BadInput("its archive names a file outside itself")
    return "/".join(parts[1:])
