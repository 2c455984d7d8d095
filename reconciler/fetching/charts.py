"""Pulls a chart with the real helm, which finds a registry's login by itself.

A server can put anything in an error, including the login that it was sent. So helm's words are
only matched against known causes, and never shown.
"""

import atexit
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from reconciler.core.errors import BadInput, Invalid, Unreachable
from reconciler.core.objects import dig
from reconciler.core.secret_files import read_file
from reconciler.fetching.archives import MAX_ARCHIVE_BYTES, TOO_LARGE, unpack
from reconciler.fetching.sources import ChartSource, Download
from reconciler.spec.reader import read_documents
from reconciler.spec.remote_sources import is_loopback, is_same_version

_LIMITED = 'ulimit -c 0; ulimit -d 2097152 2>/dev/null; exec "$@"'  # helm downloads into memory
_NO_HELM = "this needs helm on the PATH; install it: https://helm.sh/docs/intro/install/"
_PLAIN = "server gave HTTP response to HTTPS client"
_DIGEST = re.compile(r"^Digest: (sha256:[0-9a-f]{64})$", re.MULTILINE)
_CAUSES: list[tuple[str, type[Exception], str]] = [
    (r"connection refused", Unreachable, "the connection was refused"),
    (r"no such host|server misbehaving|lookup \S+ on ", Unreachable, "its host cannot be found"),
    (r"x509:", Unreachable, "its certificate is expired, for another name, or not trusted"),
    (_PLAIN, Unreachable, "the server speaks plain HTTP, which is allowed only on loopback"),
    (r"error getting credentials|docker-credential-", Unreachable, "the credential helper failed"),
    (
        r"(:|code) 40[13]\b|credential not found|unauthorized|denied",
        Unreachable,
        "the server wants a login that may read it; see `helm registry login` or `helm repo add`",
    ),
    (r"(:|code) (429|5\d\d)\b", Unreachable, "the server is failing, or limits requests"),
    (r"mismatch|digest verif", BadInput, "what the server sent does not match its digest"),
    (r"(:|code) 404\b|not found", BadInput, "the server has no such chart, version or digest"),
    (r"mediatype|descriptors", BadInput, "this is not a chart"),
    (r"out of memory|cannot allocate memory", BadInput, TOO_LARGE),
]


def pull_chart(source: ChartSource, seconds: float, ca_file: Path | None) -> Download:
    with tempfile.TemporaryDirectory(prefix="reconciler-") as folder:
        helm = _Helm(Path(folder), seconds, ca_file)
        named = ""
        if source.is_oci:
            named = helm.from_registry(source)
        else:
            helm.from_repository(source)
        pulled = [path for path in helm.destination.iterdir() if path.is_file()]
        if len(pulled) != 1 or pulled[0].stat().st_size > MAX_ARCHIVE_BYTES:
            raise BadInput(TOO_LARGE if pulled else "this is not a chart")
        archive = pulled[0].read_bytes()
    digest = named or f"sha256:{sha256(archive).hexdigest()}"
    if source.digest not in ("", digest):
        raise BadInput(f"its digest is now {digest}, and not {source.digest}")
    _check_version(source, archive)
    return Download(digest, archive)


def _check_version(source: ChartSource, archive: bytes) -> None:
    """A digest that was left as it is must not make a new version a silent no-op."""
    if not (chart := unpack(archive).get("Chart.yaml")):
        raise BadInput("this is not a chart")
    with suppress(Invalid):  # helm reads some files that we do not
        for document in read_documents(chart.read(), "")[:1]:
            if not is_same_version(str(dig(document.value, "version")), source.version):
                advice = "; change `digest` along with `version`" if source.digest else ""
                raise BadInput(f"what the server sent is another version{advice}")


class _Helm:
    def __init__(self, scratch: Path, seconds: float, ca_file: Path | None) -> None:
        if not (program := shutil.which("helm")):
            raise BadInput(_NO_HELM)
        self._program, self._scratch = Path(program).absolute(), scratch
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self.destination = scratch / "pulled"
        self.destination.mkdir()
        # The rest is inherited, for proxies and for the clouds' credential helpers.
        own = ("HELM_CACHE_HOME", "HELM_CONTENT_CACHE", "HELM_REPOSITORY_CACHE", "HELM_PLUGINS")
        self._environment = os.environ | {name: str(scratch / name) for name in own}
        if ca_file:  # `--ca-file` would take the place of the system's authorities
            (trusted := scratch / "authorities").mkdir()
            (trusted / "ca.pem").write_bytes(read_file(ca_file, "CA file"))
            usual = os.environ.get("SSL_CERT_DIR") or "/etc/ssl/certs"
            self._environment["SSL_CERT_DIR"] = f"{trusted}:{usual}"

    def from_registry(self, source: ChartSource) -> str:
        """Returns the manifest's digest. By that, a chart can be had after its tag has moved."""
        name = f"{source.repository}/{source.chart}"
        which = (
            [f"{name}@{source.digest}"] if source.digest else [name, "--version", source.version]
        )
        command = ["pull", *which, f"--destination={self.destination}"]
        status, words = self._run(*command)
        if status and _PLAIN in words and is_loopback(source.repository):
            status, words = self._run(*command, "--plain-http")
        if not (named := _DIGEST.search(_checked(status, words))):
            raise BadInput("helm did not name its digest; use helm 3.17 or later")
        return named[1]

    def from_repository(self, source: ChartSource) -> None:
        """Helm is shown only this repository, so it has no other's login to send."""
        entry = self._entry_of(source.repository) | {"name": "source", "url": source.repository}
        (config := self._scratch / "repositories.yaml").write_text(
            json.dumps({"repositories": [entry]})
        )
        self._environment["HELM_REPOSITORY_CONFIG"] = str(config)
        status, words = self._run("repo", "update")
        _checked(status or "Unable to get an update" in words, words)  # helm 3 ends with 0
        which = (f"source/{source.chart}", "--version", source.version)
        _checked(*self._run("pull", *which, f"--destination={self.destination}"))

    def _entry_of(self, url: str) -> dict[str, Any]:
        path = Path(_checked(*self._run("env", "HELM_REPOSITORY_CONFIG")).splitlines()[-1])
        try:
            documents = read_documents(path.read_bytes(), "") if path.exists() else []
        except (OSError, Invalid):
            raise Unreachable(f"{path} cannot be read as helm's repositories file") from None
        entries = (x for each in documents for x in dig(each.value, "repositories") or ())
        return next((x for x in entries if str(dig(x, "url")).rstrip("/") == url), {})

    def _run(self, *arguments: str) -> tuple[int, str]:
        with tempfile.TemporaryFile(dir=self._scratch) as output:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _LIMITED, "sh", self._program, *arguments],
                cwd=self.destination,  # which is empty, so that no name is taken for a file
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            atexit.register(process.kill)  # this thread does not keep the process from ending
            try:
                status = process.wait(max(0, self._deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                raise Unreachable(f"timed out after {self._seconds:g}s") from None
            finally:
                process.kill()
                process.wait()
                atexit.unregister(process.kill)
            output.seek(0)
            return status, output.read(2**20).decode(errors="replace")


def _checked(status: int, words: str) -> str:
    if not status:
        return words
    plain = re.sub(r'"[^"\n]*"|\w+://\S+(?<!:)', "", words)  # a chart may be called `denied`
    for pattern, failure, cause in _CAUSES:
        if re.search(pattern, plain, re.IGNORECASE):
            raise failure(cause)
    raise Unreachable("helm got no usable answer; `helm pull` will say more")
