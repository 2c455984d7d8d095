"""Finding a remote's credentials. They are read at each use, so they may rotate."""

import getpass
import os
from collections.abc import Iterator
from pathlib import Path

import pygit2

from reconciler.core.errors import Unreachable
from reconciler.core.secret_files import read_text
from reconciler.git.remote import Remote

TOKEN_VARIABLE = "RECONCILER_GIT_TOKEN"
_TOKEN_USER = "x-access-token"  # GitHub's apps need this name; GitLab and Gitea take any
_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
_NO_CIPHER = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"  # how an OpenSSH key whose cipher is "none" begins


def http_login(remote: Remote) -> tuple[str, pygit2.UserPass] | None:
    """Where the token came from, and the login to make of it."""
    address = remote.address
    if not remote.has_token:
        raise Unreachable("the server wants a login, and ours is only for the repository's server")
    if remote.token_file:
        source, text = str(remote.token_file), read_text(remote.token_file, "token file")
    elif text := os.environ.get(TOKEN_VARIABLE, "").strip():
        source = TOKEN_VARIABLE
    elif address.password:
        return "the URL", pygit2.UserPass(address.user or _TOKEN_USER, address.password)
    elif address.user:
        return "the URL", pygit2.UserPass(_TOKEN_USER, address.user)
    else:
        return None
    user, token = text.split(":", 1) if ":" in text else (address.user, text)
    if not token or not text.isprintable():
        raise Unreachable(f"{source} must hold one line: a token, or user:token")
    return source, pygit2.UserPass(user or _TOKEN_USER, token)


def ssh_user(remote: Remote) -> str:
    try:
        return remote.address.user or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "git"


def ssh_logins(remote: Remote) -> Iterator[tuple[str, pygit2.Keypair]]:
    """Each key to try, after its name."""
    user = ssh_user(remote)
    if remote.ssh_key:
        yield str(remote.ssh_key), _key(user, remote.ssh_key)
        return
    if os.environ.get("SSH_AUTH_SOCK"):
        yield "the SSH agent", pygit2.KeypairFromAgent(user)
    unusable = None
    for path in filter(Path.is_file, (ssh_folder() / name for name in _DEFAULT_KEYS)):
        try:
            yield str(path), _key(user, path)
        except Unreachable as error:
            unusable = error  # a later key may do
    if unusable:
        raise unusable


def ssh_folder() -> Path:
    return Path(os.path.expanduser("~/.ssh"))  # noqa: PTH111 (Path's raises for an unnamed user)


def _key(user: str, path: Path) -> pygit2.Keypair:
    # A key that was pasted somewhere has often gained CRLF or lost its last line end.
    text = read_text(path, "SSH key").replace("\r\n", "\n") + "\n"
    if "PRIVATE KEY-----" not in text:
        raise Unreachable(f"{path} is not a private key in OpenSSH or PEM form")
    is_openssh = "BEGIN OPENSSH" in text
    if "ENCRYPTED" in text or (is_openssh and _NO_CIPHER not in text):
        raise Unreachable(f"{path} has a passphrase; add it to an SSH agent, or use another key")
    return pygit2.KeypairFromMemory(user, None, text, None)
