"""The commit that the reconcilers work from."""

from dataclasses import dataclass

from reconciler.controller.source.branch import Snapshot, SourceBranch
from reconciler.core.errors import BadInput, Fetch, Unreachable
from reconciler.repository.repository import Repository


@dataclass
class GitState:
    """Only the controller's fetch changes it."""

    source: SourceBranch
    snapshot: Snapshot | None = None  # None until Git has been reached
    error: BadInput | Unreachable | None = None  # of the last fetch

    @property
    def branch(self) -> str:
        return self.source.branch or ""

    @property
    def awaits_fetches(self) -> bool:
        """The commit is yet to be read with the outcome of a first try."""
        return not self.error and any(x.fetch is Fetch.PENDING for x in self.repository.unfetched)

    @property
    def repository(self) -> Repository:
        return self.snapshot.repository if self.snapshot else Repository()
