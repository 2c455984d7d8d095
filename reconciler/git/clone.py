"""A bare clone of a remote: fetch its branches, read them, and commit to them.

The clone is only a cache, so a damaged one is made again. A commit is built on the fetched tip,
with no work tree. If someone else pushes first, nothing is merged: the caller is asked for its
edits again, on the new tip.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pygit2

from reconciler.core.errors import BadInput, Unreachable
from reconciler.git.cache import CloneCache
from reconciler.git.commits import Commit, Edit
from reconciler.git.errors import LostRace, NoRoom, PushRefused
from reconciler.git.history import GIT_ERRORS, History, describe
from reconciler.git.packing import tidy
from reconciler.git.remote import Remote
from reconciler.git.retry import RetryPolicy
from reconciler.git.transport import BRANCHES, Branches, connect, push
from reconciler.git.writing import DEFAULT_AUTHOR, commit_edits, configured_author

if TYPE_CHECKING:
    from reconciler.git.signatures import Signers

__all__ = ["Clone", "Commit", "Edit", "PushRefused", "configured_author"]

_OUR_BRANCHES = "reconciler/"
_ABOUT_THE_AUTHOR = re.compile(r"\b(author|committer|e-?mails?)\b|reconciler@localhost", re.I)


class Clone(History):
    """For one thread at a time. Several clones and processes may share a directory."""

    remote: Remote

    def __init__(self, remote: Remote, directory: Path) -> None:
        self.remote = remote
        self._cache = CloneCache(directory, remote.identity)
        self._damaged = False
        self._may_have_grown = True
        self.listed: Branches | None = None  # at the last fetch, of whichever branch
        try:
            with self._cache.locked():
                repository = self._cache.open()
        except NoRoom:  # each fetch tries again, and reports it
            repository, self._damaged = pygit2.Repository(), True
        super().__init__(repository)

    def default_branch(self) -> str:
        with self._cache.locked():
            self._repair()
            with connect(self._repository, self.remote) as connection:
                branches = connection.branches
        if branches.head is not None and branches.head in branches.tips:
            return branches.head
        candidates = [name for name in branches.tips if not name.startswith(_OUR_BRANCHES)]
        if len(candidates) == 1:
            return candidates[0]
        if not branches.tips:
            raise BadInput(f"{self.remote} has no branches yet; push one")
        raise BadInput(
            f"{self.remote} has no default branch; choose one with --branch "
            f"(it has {', '.join(sorted(branches.tips))})"
        )

    def fetch(self, branch: str) -> Commit | None:
        """The branch's tip on the remote, or None if it has no such branch."""
        _check_name(branch)
        with self._cache.locked():
            self._tidy()
            self._repair()
            try:
                return self._fetch(branch)
            except Unreachable:
                if not self._damaged:
                    raise
            self._repair()
            return self._fetch(branch)

    def last_fetched(self, branch: str) -> Commit | None:
        _check_name(branch)
        return self.resolve(BRANCHES + branch)

    def signed_by(self, commit_id: str, signers: "Signers") -> bool:
        with self._reading():
            signature, message = self._commit(commit_id).gpg_signature
        # Keys expire by our clock: a commit's own time is whatever its signer says.
        return bool(signature) and signers.signed(message, signature, datetime.now(UTC))

    def update(
        self,
        branch: str,
        edits: Callable[[Commit | None], Sequence[Edit]],
        *,
        onto: str | None = None,
        author: tuple[str, str] | None = None,
    ) -> Commit | None:
        """Commit `edits(tip)` to the branch and push. Returns None if they change nothing.

        `edits` is asked again whenever someone else pushes first. A missing branch starts from
        the commit `onto`, or else from nothing.
        """
        retries, author = RetryPolicy(), self.remote.author or author or DEFAULT_AUTHOR
        while True:
            tip = self.fetch(branch)
            base = tip or self._starting_point(onto)
            wanted = edits(base)
            with self._cache.locked(), self._reading():
                parent = None if base is None else self._commit(base.id)
                made = commit_edits(self._repository, parent, wanted, author)
            if made is None:
                return None
            self._may_have_grown = True  # whether or not the push works
            try:
                self._push(branch, tip, made)
            except LostRace as race:
                retries.lost_on(tip)
                if why := retries.reason_to_give_up():
                    raise Unreachable(f"gave up pushing to {self.remote}: {why}: {race}") from None
                retries.pause()
            except PushRefused as refusal:
                if author == DEFAULT_AUTHOR and _ABOUT_THE_AUTHOR.search(str(refusal)):
                    raise PushRefused(f"{refusal}; name the account with --git-author") from None
                raise
            else:
                return describe(made)

    def delete(self, branch: str, tip: Commit) -> None:
        """Unless someone has pushed to it since."""
        with suppress(LostRace):
            push(self._repository, self.remote, branch, tip.id, None)

    def _starting_point(self, onto: str | None) -> Commit | None:
        if onto is None:
            return None
        if commit := self.resolve(onto):
            return commit
        raise BadInput(f"cannot start a branch from {onto}: no such commit was fetched")

    def _push(self, branch: str, tip: Commit | None, made: pygit2.Commit) -> None:
        try:
            push(self._repository, self.remote, branch, tip.id if tip else None, made.id)
        except LostRace:
            raise
        except Unreachable as failure:
            # Servers word a lost race in many ways, and an answer can get lost after a push
            # that worked. The branch itself tells which it was.
            try:
                now = self.fetch(branch)
            except Unreachable:
                raise failure from None
            if now == tip:
                raise
            if now is None or not self._contains(now, made):
                raise LostRace(str(failure)) from None
        else:
            # The push worked, whatever becomes of the cache.
            with self._cache.locked(), suppress(*GIT_ERRORS):
                self._repository.references.create(BRANCHES + branch, made.id, force=True)

    def _tidy(self) -> None:
        """Before a fetch rather than after: readers still hold the tip that it may replace."""
        is_due, self._may_have_grown = self._may_have_grown, False
        try:
            if is_due and not self._damaged and tidy(self._repository):
                self._repository = self._cache.open()  # the old handle keeps deleted packs open
        except GIT_ERRORS:
            self._damaged = True

    def _contains(self, tip: Commit, commit: pygit2.Commit) -> bool:
        with self._reading():
            return tip.id == str(commit.id) or self._repository.descendant_of(tip.id, commit.id)

    def _fetch(self, branch: str) -> Commit | None:
        with connect(self._repository, self.remote) as connection:
            try:
                self.listed = connection.branches
                self._follow(connection.branches, branch)
                if (wanted := connection.branches.tips.get(branch)) is None:
                    return None
                known = self.last_fetched(branch)
                if known is None or known.id != wanted:
                    self._may_have_grown = True
                    connection.download(branch)
                return describe(self._repository.references[BRANCHES + branch].peel(pygit2.Commit))
            except GIT_ERRORS:
                self._damaged = not self._cache.is_sound(with_history=True)
                raise

    def _follow(self, branches: Branches, fetching: str) -> None:
        """Forget the branches that are gone, and let HEAD mean what it means on the remote."""
        references = self._repository.references
        for name in list(references):
            if name.removeprefix(BRANCHES) not in branches.tips:
                references.delete(name)
        if fetching == branches.head and references["HEAD"].target != BRANCHES + fetching:
            self._repository.set_head(BRANCHES + fetching)

    def _repair(self) -> None:
        if self._damaged or not (self._cache.directory / "HEAD").exists():
            self._repository = self._cache.recreate()
            self._damaged = False

    def _unreadable(self, cause: Exception) -> Exception:
        self._damaged = True
        return Unreachable(
            f"the cache in {self._cache.directory} cannot be used ({cause}); "
            "the next fetch makes it anew"
        )

    def _commit(self, commit_id: str) -> pygit2.Commit:
        # An id from before a force-push may be unknown to a cache that is perfectly sound.
        if self._repository.get(commit_id) is None and self._cache.is_sound(with_history=True):
            raise Unreachable(f"commit {commit_id} was not fetched from {self.remote}")
        return super()._commit(commit_id)


def _check_name(branch: str) -> None:
    if not branch.isprintable() or not pygit2.reference_is_valid_name(BRANCHES + branch):
        raise BadInput(f"{branch!r} is not a valid branch name")
