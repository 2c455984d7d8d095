"""Fetches the Git repository of a Kustomize base, with no credentials but its own server's."""

import time
from dataclasses import replace
from urllib.parse import quote, urlsplit

from reconciler.core.errors import BadInput, Unreachable
from reconciler.fetching.archives import MAX_UNPACKED_BYTES, TOO_LARGE, pack
from reconciler.fetching.sources import Download, GitSource
from reconciler.git.one_commit import one_commit
from reconciler.git.remote import Remote


def fetch_base(source: GitSource, seconds: float, own: Remote | None) -> Download:
    """`own` is the repository that names it."""
    deadline = time.monotonic() + seconds

    def check(received_bytes: int) -> None:
        if received_bytes > MAX_UNPACKED_BYTES:
            raise BadInput(TOO_LARGE)
        if time.monotonic() > deadline:
            raise Unreachable(f"timed out after {seconds:g}s")

    remote = remote_for(source.url, own)
    try:
        with one_commit(remote, source.digest or source.ref, check) as (commit, files):
            return Download(commit, pack(files))
    except Unreachable as error:
        raise Unreachable(str(error).removeprefix(f"cannot fetch from {remote}: ")) from None


def remote_for(url: str, own: Remote | None) -> Remote:
    """With the token and key of `own` only if it is on the same server."""
    other = Remote(url, has_token=False)
    if not own:
        return other
    other = replace(other, known_hosts=own.known_hosts, ca_file=own.ca_file, timeout=own.timeout)
    ours, theirs = own.address, other.address
    if ours.host.lower() != theirs.host.lower():
        return other
    if theirs.scheme == "ssh":
        return replace(other, ssh_key=own.ssh_key)
    server = f"https://{ours.host}" if ours.scheme == "ssh" else ours.location
    if urlsplit(server.lower())[:2] != urlsplit(url.lower())[:2]:
        return other
    if ours.user and ours.scheme != "ssh":
        login = f"{quote(ours.user, safe='')}:{quote(ours.password, safe='')}"
        url = url.replace("://", f"://{login}@", 1)
    return replace(other, url=url, token_file=own.token_file, has_token=True)
