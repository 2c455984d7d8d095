"""Where a repository is, and what is needed to reach it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

# A password may hold an unescaped "/" or "@", and must not pass for a part of the path.
_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://"
    r"(?:(?P<login>[^/]*|[^/:\[]*:(?!\d*/).*)@)?"
    r"(?P<host>\[[^\]]*\]|[^/:]*)(?P<port>:[^/]*)?(?P<path>.*)",
    re.IGNORECASE | re.DOTALL,
)
_SCP = re.compile(r"(?:(?P<user>[^/]*)@)?(?P<host>\[[^\]]*\]|[^/:]{2,}):(?P<path>.*)", re.DOTALL)


@dataclass(frozen=True, repr=False)
class RemoteUrl:
    """A URL taken apart."""

    scheme: str  # "file" for a plain path, "ssh" for host:path
    location: str  # the URL without credentials
    path: str
    host: str = ""
    user: str = ""
    password: str = ""

    @classmethod
    def parse(cls, url: str) -> "RemoteUrl":
        if url.lower().startswith("file://"):
            return cls._on_disk(unquote(url[len("file://") :].removeprefix("localhost")))
        if parts := _URL.fullmatch(url):
            scheme = "ssh" if "ssh" in parts["scheme"].lower() else parts["scheme"].lower()
            user, _, password = (parts["login"] or "").partition(":")
            # Over HTTP a lone user name is usually a token.
            account = f"{user}@" if user and scheme == "ssh" else ""
            path = re.split("[?#]", parts["path"])[0]
            location = f"{scheme}://{account}{parts['host']}{parts['port'] or ''}{path}"
            return cls(
                scheme, location, unquote(path), parts["host"], unquote(user), unquote(password)
            )
        if parts := _SCP.fullmatch(url):
            user = (parts["user"] or "").partition(":")[0]
            account = f"{user}@" if user else ""
            location = f"{account}{parts['host']}:{parts['path']}"
            return cls("ssh", location, parts["path"], parts["host"], user)
        return cls._on_disk(url)

    @classmethod
    def _on_disk(cls, path: str) -> "RemoteUrl":
        absolute = os.path.realpath(path)
        return cls("file", absolute, absolute)


@dataclass(frozen=True, repr=False)
class Remote:
    url: str
    token_file: Path | None = None
    ssh_key: Path | None = None
    known_hosts: Path | None = None
    ca_file: Path | None = None
    timeout: float = 30  # seconds that the server may stay silent
    author: tuple[str, str] | None = None  # the name and address of our commits, if it checks them
    has_token: bool = True  # False for a server that ours is not meant for

    @property
    def address(self) -> RemoteUrl:
        return RemoteUrl.parse(self.url.strip())

    @property
    def identity(self) -> str:
        """The same text for every way to reach one repository.

        Owner ids in clusters are made from it, so it must never change. The port is left out
        because a host's HTTPS and SSH ports differ.
        """
        address = self.address
        path = "/".join(filter(None, address.path.split("/")))
        return f"{address.host.lower()}/{path.removesuffix('.git').rstrip('/')}"

    def __str__(self) -> str:
        return self.address.location

    def __repr__(self) -> str:
        return f"Remote({str(self)!r})"
