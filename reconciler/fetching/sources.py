"""What can be fetched, and what comes of asking for it."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from reconciler.core.errors import Fetch, Problem
from reconciler.core.files import File, Files
from reconciler.git.remote import RemoteUrl


@dataclass(frozen=True)
class ChartSource:
    repository: str
    chart: str
    version: str
    digest: str = ""  # that it must have

    @property
    def host(self) -> str:
        return urlsplit(self.repository).netloc

    @property
    def is_oci(self) -> bool:
        return self.repository.startswith("oci://")

    def __str__(self) -> str:
        return f"{self.repository}/{self.chart}:{self.version}"


@dataclass(frozen=True)
class GitSource:
    url: str
    ref: str  # a tag, or a whole commit id
    digest: str = ""  # the commit that it must be

    @property
    def host(self) -> str:
        return RemoteUrl.parse(self.url).host

    def __str__(self) -> str:
        return f"{self.url}?ref={self.ref}"


Source = ChartSource | GitSource


@dataclass(frozen=True)
class Download:
    digest: str  # as its server names it: of an OCI manifest, of an archive, or a commit's id
    archive: bytes = field(repr=False)  # a gzipped tar file with one folder at its top


@dataclass(frozen=True)
class Fetched:
    digest: str
    archive: File = field(repr=False)
    files: Files = field(repr=False)


@dataclass(frozen=True)
class Unfetched:
    source: Source
    state: Fetch
    cause: str = ""

    def at(self, named_at: Problem) -> Problem:
        """`named_at` has the place that names the source, and the words to begin with."""
        message = f"cannot fetch {self.source}: {self.cause}"
        if self.state is Fetch.PENDING:
            message = f"{self.source} is being fetched"
        return Problem(named_at.place, f"{named_at.message}{message}", self.state)
