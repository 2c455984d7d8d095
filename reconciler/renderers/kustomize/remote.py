"""Reads the address of a remote base, in the forms that Kustomize takes. No error quotes it."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs

from reconciler.fetching.sources import GitSource
from reconciler.spec.remote_sources import HOST, is_loopback

_USER = r"\w[\w.-]*@"
_ADDRESS = re.compile(
    rf"(?:git::)?(?P<server>(?:https?|git)://{HOST}(?::\d{{1,5}})?/"
    rf"|ssh://(?:{_USER})?{HOST}(?::\d{{1,5}})?/|{_USER}{HOST}[:/]|github\.com[:/])"
    r"(?P<path>[\w~][\w.~%+@/-]*)(?:\?(?P<query>\S*))?",
    re.ASCII,
)
# What ends the repository's part of the path. With none of these, it has two segments.
_SPLITS = (
    r"(.*_git/[^/]+)(.*)",
    r"(.*?)//(.*)",
    r"(.*?\.git)(/.*|)",
    r"([^/]+/[^/]+)(.*)",
    "(.*)()",
)
_REF = re.compile(r"\w[\w.+@/-]*", re.ASCII)


@dataclass(frozen=True)
class RemoteBase:
    source: GitSource
    path: str  # inside that repository


def remote_base(text: str) -> RemoteBase:
    """Raises ValueError."""
    if re.match(r"(git::)?https?://[^/]*@", text):
        raise ValueError("a login does not belong in Git; leave it out")
    if not (address := _ADDRESS.fullmatch(text)) or ".." in address["path"].split("/"):
        raise ValueError(
            "write a remote base as https://HOST/REPOSITORY//PATH?ref=TAG, or with ssh"
        )
    server = address["server"]
    if server.startswith("github.com"):
        server = "https://github.com/"
    elif "://" not in server:
        server = f"{server[:-1]}:"
    elif server.startswith(("http:", "git:")) and not is_loopback(server):
        raise ValueError("a connection without encryption is allowed only on loopback; use https")
    query = parse_qs((address["query"] or "").replace("+", "%2B"))
    ref = next(iter(query.get("ref") or query.get("version") or ()), "")
    if not ref and address["path"].endswith((".yaml", ".yml", ".json")):
        raise ValueError("a file at a URL can change without a review; commit a copy of it")
    if not _REF.fullmatch(ref):
        raise ValueError("a remote base needs `?ref=` with a tag or a commit, since a branch moves")
    split = next(filter(None, (re.fullmatch(each, address["path"]) for each in _SPLITS)))
    return RemoteBase(GitSource(server + split[1], ref), split[2].strip("/"))
