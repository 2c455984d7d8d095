"""Connects to a remote, to list, fetch and push.

libgit2 asks for credentials through callbacks, and its errors seldom name the cause. So the
callbacks record which credentials were tried and what the server said, and a failure is explained
from that, without any secret.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pygit2
from pygit2.enums import CredentialType

from reconciler.core.errors import Unreachable
from reconciler.core.proxies import is_exempt
from reconciler.git.credentials import TOKEN_VARIABLE, http_login, ssh_logins, ssh_user
from reconciler.git.errors import LostRace, PushRefused
from reconciler.git.history import GIT_ERRORS
from reconciler.git.known_hosts import known_hosts_file
from reconciler.git.local import push_to_path
from reconciler.git.remote import Remote
from reconciler.git.settings import settings_of

Progress = Callable[[int], None]  # is told the bytes received so far, and may raise

BRANCHES = "refs/heads/"
_MAX_WORDS = 2000  # characters of a server's explanation
_CONTENDED = re.compile(r"\.lock': File exists|failed to lock", re.I)
_SILENCE = re.compile(r"timed out|syscall failure: Resource temporarily unavailable", re.I)
_FORBIDDEN = re.compile(
    r"status code: 403|denied|not allowed|not authorized|read.only|not enabled", re.I
)


@dataclass(frozen=True)
class Branches:
    tips: Mapping[str, str]
    head: str | None  # the branch that HEAD names


def _proxy_option(remote: Remote) -> Literal[True] | None:
    """True leaves it to libgit2, which knows no networks in `no_proxy`."""
    with suppress(ValueError):  # libgit2 says what is wrong with the URL
        if remote.address.scheme == "https" and is_exempt(remote.address.location):
            return None
    return True


class _Callbacks(pygit2.RemoteCallbacks):
    """Answers libgit2's questions during one connection, and notes what the server says."""

    def __init__(self, remote: Remote, on_progress: Progress | None = None) -> None:
        super().__init__()
        self._on_progress = on_progress
        self._remote = remote
        self._keys = ssh_logins(remote)
        self._tried: list[str] = []
        self._secrets = [remote.address.password]
        self._server_output = ""
        self.proxy = _proxy_option(remote)
        self.expected_tip: str | None = None
        self.rejection: str | None = None

    def credentials(
        self, url: str, username_from_url: str | None, allowed_types: CredentialType
    ) -> pygit2.Username | pygit2.UserPass | pygit2.Keypair:
        if allowed_types & CredentialType.USERNAME:
            return pygit2.Username(ssh_user(self._remote))
        if self._remote.address.scheme == "ssh":
            return self._next_key()
        if self._tried:
            raise Unreachable(self._token_refused())
        if (found := http_login(self._remote)) is None:
            raise Unreachable(f"the server wants a token: use --git-token-file or {TOKEN_VARIABLE}")
        source, login = found
        self._tried.append(source)
        self._secrets.append(login.credential_tuple[1])
        return login

    def _token_refused(self) -> str:
        return f"the server did not accept the token from {self._tried[0]}"

    def _next_key(self) -> pygit2.Keypair:
        for source, key in self._keys:
            self._tried.append(source)
            return key
        if self._tried:
            raise Unreachable(f"the server accepted no SSH key (tried {', '.join(self._tried)})")
        raise Unreachable("found no SSH key: use --ssh-key")

    def certificate_check(self, certificate: None, valid: bool, host: bytes) -> bool:
        if valid:
            return True
        name = host.decode(errors="replace")
        if self._remote.address.scheme == "ssh":
            raise Unreachable(
                f"the host key of {name} is unknown or has changed: check it, then list it in "
                f"{known_hosts_file(self._remote)}"
            )
        raise Unreachable(
            f"the certificate of {name} is expired, for another name, or from an unknown "
            "authority; name a private one with --ca-file"
        )

    def sideband_progress(self, string: str) -> None:
        self._server_output = (self._server_output + string)[-2 * _MAX_WORDS :]

    def transfer_progress(self, stats: pygit2.remotes.TransferProgress) -> None:
        if self._on_progress:
            self._on_progress(stats.received_bytes)

    def push_negotiation(self, updates: list[pygit2.remotes.PushUpdate]) -> None:
        # After a rewind our push would be a fast-forward, and bring the dropped commits back.
        for update in updates:
            if str(update.src) != (self.expected_tip or "0" * 40):
                raise LostRace(f"{update.dst_refname} moved")

    def push_update_reference(self, refname: str, message: str | None) -> None:
        if message:
            self.rejection = message

    def words(self, cause: object) -> str:
        """The cause with whatever the server added, on one line and without credentials."""
        text = str(cause)
        if self._tried and "authentication that we do not support" in text:
            text = self._token_refused()  # a 401 that invites no second try
        elif _SILENCE.search(text):
            text = f"timed out: the server was silent for {self._remote.timeout:g}s"
        elif "cannot redirect" in text:
            text += "; if the repository has moved there, give its new URL"
        if self._server_output.strip():
            text += f": {self._server_output}"
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "***")
        printable = "".join(character if character.isprintable() else " " for character in text)
        return " ".join(printable.split())[:_MAX_WORDS]


class Connection:
    """Lists a remote's branches, and can then download one of them."""

    def __init__(self, handle: pygit2.Remote, callbacks: _Callbacks) -> None:
        self._handle = handle
        self._conversation = callbacks
        heads = handle.list_heads(callbacks, proxy=callbacks.proxy)
        named = next((head.symref_target for head in heads if head.name == "HEAD"), None)
        self.refs = {head.name: str(head.oid) for head in heads if head.name}
        self.branches = Branches(
            tips={
                name.removeprefix(BRANCHES): tip
                for name, tip in self.refs.items()
                if name.startswith(BRANCHES)
            },
            head=named and named.removeprefix(BRANCHES),
        )

    def download(self, branch: str) -> None:
        ref = BRANCHES + branch
        self.fetch([f"+{ref}:{ref}"])

    def fetch(self, refspecs: list[str], depth: int = 0) -> None:
        callbacks = self._conversation
        self._handle.fetch(refspecs, callbacks=callbacks, proxy=callbacks.proxy, depth=depth)


@contextmanager
def connect(
    repository: pygit2.Repository, remote: Remote, on_progress: Progress | None = None
) -> Iterator[Connection]:
    address = remote.address
    if address.scheme == "file" and not Path(address.path).exists():
        raise Unreachable(f"cannot fetch from {remote}: there is no such folder")
    callbacks = _Callbacks(remote, on_progress)
    try:
        with settings_of(remote):
            yield Connection(repository.remotes.create_anonymous(address.location), callbacks)
    except (Unreachable, *GIT_ERRORS) as error:
        raise Unreachable(f"cannot fetch from {remote}: {callbacks.words(error)}") from None


def push(
    repository: pygit2.Repository,
    remote: Remote,
    branch: str,
    old: str | None,
    new: pygit2.Oid | None,
) -> None:
    """Move the remote's branch from `old` to its descendant `new`. None deletes it."""
    address, ref = remote.address, BRANCHES + branch
    if address.scheme == "file":
        push_to_path(repository, address.path, ref, old, new)
        return
    callbacks = _Callbacks(remote)
    callbacks.expected_tip = old
    try:
        with settings_of(remote):
            handle = repository.remotes.create_anonymous(address.location)
            handle.push([f"{new or ''}:{ref}"], callbacks, proxy=callbacks.proxy)
    except LostRace:
        raise
    except (Unreachable, *GIT_ERRORS) as error:
        words = callbacks.words(error)
        if _FORBIDDEN.search(words):
            raise PushRefused(f"{remote} refused the push to {branch}: {words}") from None
        raise Unreachable(f"cannot push to {remote}: {words}") from None
    if callbacks.rejection:
        words = callbacks.words(callbacks.rejection)
        if _CONTENDED.search(words):
            raise LostRace(words)
        raise PushRefused(f"{remote} refused the push to {branch}: {words}")
