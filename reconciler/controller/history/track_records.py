"""Reads what a service has run, here and in other clusters, from Git. Its methods block."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

from reconciler.controller.settings import Settings
from reconciler.controller.source.branch import SourceBranch
from reconciler.core.errors import BadInput
from reconciler.core.objects import ServiceKey
from reconciler.git.clone import Clone
from reconciler.repository.loader import Loader
from reconciler.repository.repository import Repository
from reconciler.spec.revision_fields import Fields, fields_of
from reconciler.status import staging
from reconciler.status.record import Address
from reconciler.status.staging import StagedRevision, StagingResult
from reconciler.status.track_record import RevisionRecord, TrackRecord

_READ_AROUND = 10  # of the other cluster's revisions, on each side of the change


@dataclass(frozen=True)
class RevisionChange:
    """From the stable revision to the one that waits, as the source branch knows them."""

    stable: RevisionRecord
    new: RevisionRecord
    code: str
    tip: str


@dataclass(frozen=True)
class OtherCluster:
    address: Address
    branch: str
    soak: float


class TrackRecords:
    """For one thread at a time."""

    def __init__(self, settings: Settings, source: SourceBranch) -> None:
        self._settings, self._source = settings, source
        self._records: dict[Address, TrackRecord] = {}
        self._followers: dict[tuple[str, str | None], Loader] = {}
        self._repository = lru_cache(maxsize=4)(self._load)
        self._fields = lru_cache(maxsize=4096)(self._read_fields)

    def of(self, address: Address, tip: str) -> TrackRecord:
        if not tip:
            return TrackRecord()
        statuses = Clone(self._settings.status, self._settings.cache / "status")
        record = self._records.get(address, TrackRecord()).at(statuses, tip, address)
        self._records[address] = record
        return record

    def forget(self, key: ServiceKey) -> None:
        self._records = {x: each for x, each in self._records.copy().items() if x.service != key}

    def has_passed(self, change: RevisionChange, there: OtherCluster, tip: str) -> StagingResult:
        trials, soak = self.of(there.address, tip).revisions, there.soak
        answer = staging.by_revision({change.new.revision, change.code}, trials, soak)
        if answer.since is not None or not trials:
            return answer
        is_one_branch = self._follows(there.branch)
        if not any(self._clone.resolve(each.commit) for each in trials):
            return staging.by_images(change.new.images, trials, soak)

        (cluster, key), own = there.address, self._settings.cluster
        at = len(trials) - 1
        while is_one_branch and at >= 0 and not self._precedes(trials[at], change.new):
            at -= 1
        tried = [
            StagedRevision(
                each, self._of(each, cluster, key) if abs(index - at) <= _READ_AROUND else None
            )
            for index, each in enumerate(trials)
        ]
        # It may not have seen that commit yet, and a Pin there must not hide the change.
        commits = (change.new.commit, change.tip) if is_one_branch else (trials[-1].commit,)
        asked = (self._fields(trials[-1].path, None, each, key, "") for each in commits)
        theirs, ours = next(filter(None, asked), None), self._of(change.new, own, key)
        if not (theirs and ours):
            return StagingResult(lacks="its documents for that cluster cannot be read")
        if at < 0 or tried[at].fields != theirs:
            tried.insert(at := at + 1, StagedRevision(RevisionRecord(), theirs))
        return staging.by_fields(self._of(change.stable, own, key) or {}, ours, tried, at, soak)

    @cached_property
    def _clone(self) -> Clone:
        return Clone(self._settings.source, self._settings.cache / "source")

    def _follows(self, branch: str) -> bool:
        """Another branch is fetched, unless only signed commits may be read."""
        if branch == (self._settings.branch or ""):
            return True
        branch = branch or self._clone.default_branch()
        if branch != self._source.branch and not self._settings.allowed_signers:
            with suppress(BadInput):
                self._clone.fetch(branch)
        return branch == self._source.branch

    def _precedes(self, theirs: RevisionRecord, ours: RevisionRecord) -> bool:
        return theirs.commit == ours.commit or self._clone.descends(ours.commit, theirs.commit)

    def _of(self, trial: RevisionRecord, cluster: str, key: ServiceKey) -> Fields | None:
        if not (trial.commit and self._clone.resolve(trial.commit)):
            return None
        return self._fields(trial.path, cluster, trial.commit, key, trial.revision)

    def _read_fields(
        self, path: str, cluster: str | None, commit: str, key: ServiceKey, revision: str
    ) -> Fields | None:
        repository = self._repository(path, cluster, commit, self._source.fetcher.changes)
        if not (declared := repository.services.get(key)):
            repository.require_reached()
            return None
        declared = declared.at(revision)
        return fields_of(declared.service, declared.config_content)

    def _load(self, path: str, cluster: str | None, commit: str, _fetches: int) -> Repository:
        if not self._clone.resolve(commit):
            return Repository()
        files = self._clone.files(commit)
        if (path, cluster) == (self._settings.path, self._settings.cluster):
            return self._source.load(files, commit)
        loader = Loader(path, cluster, self._clone, fetcher=self._source.fetcher)
        follower = self._followers.setdefault((path, cluster), loader)
        return follower.advance(files, commit)
