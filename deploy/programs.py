"""Puts the image's programs in a folder: python deploy/programs.py FOLDER

They are conda-forge's builds, which the tests use too.
"""

import platform
import shutil
import sys
from pathlib import Path

from reconciler.sandbox.programs import fetch_programs

# The package, its version, and its SHA-256 for x86-64. Elsewhere, the channel's index gives that.
PROGRAMS = {
    "helm": (
        "kubernetes-helm",
        "4.2.0",
        "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    ),
    "kustomize": (
        "kustomize",
        "5.8.1",
        "be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856",
    ),
    "sops": (
        "go-sops",
        "3.13.1",
        "598feb84ead805c0e51c23eda80f109448a697752a54e98972ed2d0200d3e2a9",
    ),
}


def spec_of(program: str) -> str:
    package, version, checksum = PROGRAMS[program]
    is_known = (sys.platform, platform.machine()) == ("linux", "x86_64")
    return f"{package}=={version}" + (f"[sha256={checksum}]" if is_known else "")


def install(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for program in PROGRAMS:
        shutil.copy(fetch_programs([spec_of(program)], print) / program, folder)


if __name__ == "__main__":
    install(Path(sys.argv[1]))
