"""The system calls that Python 3.11 lacks. A namespace is changed for the calling thread only."""

import ctypes
import os
from pathlib import Path

CLONE_NEWNS = 0x20000
CLONE_NEWUTS = 0x4000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

MS_RDONLY = 0x1
MS_REMOUNT = 0x20
MS_BIND = 0x1000
MS_REC = 0x4000
MS_UNBINDABLE = 0x20000
MS_PRIVATE = 0x40000

_LIBC = ctypes.CDLL(None, use_errno=True)


def unshare(namespaces: int) -> None:
    _check("unshare", _LIBC.unshare(namespaces))


def setns(descriptor: int) -> None:
    _check("setns", _LIBC.setns(descriptor, 0))


def mount(source: Path | str, target: Path, flags: int, kind: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    _check(f"mount {target}", _LIBC.mount(*names, ctypes.c_ulong(flags), None))


def _check(call: str, result: int) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{call}: {os.strerror(number)}")
