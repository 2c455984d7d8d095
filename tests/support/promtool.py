"""The real promtool. conda-forge's Prometheus lacks it, so it is taken from Debian's."""

import shutil
import subprocess

from tests.support.programs import check_marked, debian_packages


def promtool(*arguments, stdin=None):
    done = subprocess.run([_program(), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _program():
    check_marked()
    return shutil.which("promtool") or debian_packages("prometheus") / "usr/bin/promtool"
