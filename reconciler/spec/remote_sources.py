"""How a chart repository, a chart and its version are written. No error quotes a URL."""

import re
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

CHART_NAME = r"\w[\w.-]*"
EXACT_VERSION = r"v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?"
HOST = r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-f:]+\])"
_REPOSITORY = re.compile(rf"(https?|oci)://{HOST}(:\d{{1,5}})?(/[\w.~%+@=-]+)*", re.ASCII)


def is_loopback(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback
    return False


def chart_repository(text: str) -> str:
    """Without a slash at its end. Raises ValueError."""
    url = text.rstrip("/")
    if re.match(r"\w+://[^/]*@", url):
        raise ValueError("a login does not belong in Git; give it to helm, and leave it out here")
    if not _REPOSITORY.fullmatch(url) or ".." in url.split("/"):
        raise ValueError("write it as https://HOST/PATH or oci://HOST/PATH")
    if url.startswith("http:") and not is_loopback(url):
        raise ValueError("plain HTTP is allowed only on loopback; use https://")
    return url


def is_same_version(one: str, other: str) -> bool:
    """As helm compares them, which ignores a `v` and what follows a `+`."""
    return len({each.removeprefix("v").partition("+")[0] for each in (one, other)}) == 1
