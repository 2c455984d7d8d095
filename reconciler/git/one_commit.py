"""Fetches one commit of a repository of which no clone is kept."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import pygit2

from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.files import Files
from reconciler.git.history import History
from reconciler.git.remote import Remote
from reconciler.git.transport import BRANCHES, Connection, Progress, connect

_COMMIT = re.compile(r"[0-9a-f]{40}")
_TAGS = "refs/tags/"


class _Scratch(History):
    def _unreadable(self, cause: Exception) -> Exception:
        return Unreachable(f"what the server sent is damaged: {cause}")


@contextmanager
def one_commit(remote: Remote, ref: str, on_progress: Progress) -> Iterator[tuple[str, Files]]:
    """The id and the files of a tag, or of a commit that is given by its whole id."""
    with tempfile.TemporaryDirectory(prefix="reconciler-") as folder:
        repository = pygit2.init_repository(folder, bare=True)
        repository.config["http.followRedirects"] = False  # or the token would follow
        with connect(repository, remote, on_progress) as connection:
            wanted = _download(connection, ref)
        history = _Scratch(repository)
        if not (commit := history.resolve(wanted)):
            raise BadInput(f"the repository has no commit {wanted}")
        yield commit.id, history.files(commit.id)


def _download(connection: Connection, ref: str) -> str:
    """Returns the id of the commit or tag."""
    refs = connection.refs
    wanted = ref if _COMMIT.fullmatch(ref) else refs.get(_TAGS + ref.removeprefix(_TAGS))
    if not wanted:
        if BRANCHES + ref.removeprefix(BRANCHES) in refs:
            raise BadInput("this is a branch, which moves without a review; name a tag or a commit")
        raise BadInput("the repository has no such tag; name a tag, or a commit by its whole id")
    if name := next((name for name, tip in refs.items() if tip == wanted), None):
        connection.fetch([f"+{name.removesuffix('^{}')}:refs/wanted"], depth=1)
    else:  # not every server gives a commit by its id
        connection.fetch([f"+{each}*:{each}*" for each in (BRANCHES, _TAGS)])
    return wanted
