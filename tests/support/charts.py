"""The real helm, and the chart that it scaffolds."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support.programs import HELM, programs


def helm_folder():
    return programs(HELM)


@cache
def scaffold(folder):
    """The files of `helm create shop`, in `folder`."""
    with tempfile.TemporaryDirectory() as name:
        command = [helm_folder() / "helm", "create", "shop"]
        subprocess.run(command, cwd=name, env={"HOME": name}, check=True, capture_output=True)
        top = Path(name, "shop")
        files = filter(Path.is_file, top.rglob("*"))
        return {f"{folder}/{path.relative_to(top)}": path.read_text() for path in files}
