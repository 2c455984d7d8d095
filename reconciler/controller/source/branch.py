"""Follows the source branch. Its methods block, so the controller calls them in a thread."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

import structlog

from reconciler.controller.settings import Settings
from reconciler.core.errors import BadInput
from reconciler.core.files import Files
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.core.secret_files import read_text
from reconciler.fetching.fetcher import Fetcher
from reconciler.git.clone import Clone
from reconciler.git.commits import Commit
from reconciler.repository.blame import Blame, blame
from reconciler.repository.loader import Loader
from reconciler.repository.reading.parse_cache import ParseCache
from reconciler.repository.repository import Repository
from reconciler.repository.unread import Tracer, TreeState, Unread
from reconciler.spec.deletion_approval import approval_path, approved_in

log = structlog.get_logger()


@dataclass(frozen=True)
class Snapshot:
    commit: str
    repository: Repository
    blames: Mapping[ServiceKey, Blame]
    # What differs from the snapshot that it follows, or is gone. None for the first.
    changed: frozenset[ServiceKey | ObjectKey] | None = None
    unread: Unread = field(default_factory=Unread)
    approved: frozenset[str] = frozenset()  # the uids of what a person has agreed to delete
    fetches: int = 0  # the fetcher's `changes` before it was read


class SourceBranch:
    def __init__(self, settings: Settings, *, waits_for_fetches: bool = False) -> None:
        self.branch = settings.branch
        self._settings = settings
        self._ahead = ("", 0), Repository()
        self._last: TreeState | None = None
        self.lock = threading.Lock()  # a thread may outlive the term that began it
        self.clone = Clone(settings.source, settings.cache / "source")
        self._parse_cache = ParseCache(settings.cache / "parsed")
        self.fetcher = Fetcher(
            settings.source,
            settings.cache / "fetched",
            settings.fetch_timeout,
            waits=waits_for_fetches,
        )
        self._loader = Loader(
            settings.path,
            settings.cluster,
            self.clone,
            parse_cache=self._parse_cache,
            fetcher=self.fetcher,
        )
        self._tracer = Tracer(self._loader, self.clone)

    def fetch(self) -> Commit:
        """Always from the remote: the cache may be older than what the cluster has accepted."""
        self.branch = self.branch or self.clone.default_branch()
        if not (tip := self.clone.fetch(self.branch)):
            raise BadInput(f"{self._settings.source} has no branch {self.branch}; check --branch")
        if path := self._settings.allowed_signers:
            from reconciler.git.signatures import Signers  # slow to import

            signers = Signers.parse(read_text(path, "the allowed signers"), path)
            if not self.clone.signed_by(tip.id, signers):
                raise BadInput(f"commit {tip.id[:10]} is not signed by an allowed key; ignoring it")
        return tip

    @property
    def branches(self) -> Mapping[str, str]:
        """The tips of all, as of the last fetch."""
        return self.clone.listed.tips if self.clone.listed else {}

    def read_ahead(self) -> tuple[str, Repository]:
        """Does the work that a later `read` will remember."""
        with self.lock:
            self.fetcher.retry()
            if (state := (tip := self.fetch().id, self.fetcher.changes)) != self._ahead[0]:
                self.fetcher.forget_wanted()
                with self._parse_cache.opened():
                    self._ahead = state, self._loader.advance(self.clone.files(tip), tip)
            return tip, self._ahead[1]

    def is_current(self, snapshot: Snapshot, tip: Commit) -> bool:
        """A commit is read again when a chart or base has arrived, or has failed to."""
        return (snapshot.commit, snapshot.fetches) == (tip.id, self.fetcher.changes)

    def load(self, files: Files, commit: str) -> Repository:
        """Any other state, at the cost of how it differs from the last that was read."""
        with self.lock:
            return self._loader.load(files, commit)

    def repository_at(self, commit: str, tip: str) -> Repository:
        """Only on the branch: whoever can write a status must not choose what runs."""
        if not (commit == tip or self.clone.descends(tip, commit)):
            return Repository()
        return self.load(self.clone.files(commit), commit)

    def read(
        self, tip: Commit, last: Snapshot | None, stored: Mapping[ServiceKey, Blame]
    ) -> Snapshot:
        """`last` is the caller's to give, since nobody takes what a cancelled thread has read."""
        known, known_at = (last.blames, last.commit) if last else (stored, "")
        fetches = self.fetcher.changes
        self.fetcher.forget_wanted()
        with self._parse_cache.opened():
            now = TreeState(self.clone.files(tip.id), tip.id)
            repository = self._loader.advance(*now)
            # A force-push may have dropped it, and a cache that was made anew has lost it then.
            has_base = last and self._last and self.clone.resolve(self._last.commit)
            unread = self._tracer.unread(repository, now, self._last if has_base else None)
            self._last, self._ahead = now, ((tip.id, fetches), repository)
            changed = repository.changed_since(last.repository) if last else None
            # No shard has another's stored blames, and would search the history for them all.
            keys = repository.services if changed is None else changed
            holds = self._settings.shard.holds
            services = [key for key in keys if isinstance(key, ServiceKey) and holds(key)]
            blames = blame(self.clone, self._loader, tip.id, repository, known, known_at, services)
        log.info("fetched", commit=tip.id[:10], services=len(repository.services))
        for notice in repository.notices:
            log.info(str(notice))
        approval = now.files.get(approval_path(self._settings.path, self._settings.cluster))
        approved = approved_in(approval.read() if approval else None)
        return Snapshot(tip.id, repository, blames, changed, unread, approved, fetches)
