"""One service's file on the status branch. Its stored form is in `api.v1beta1.status`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Annotated, ClassVar, NamedTuple, Self

from pydantic import ConfigDict, Field, ValidationError

from reconciler.api.codec import Codec, Stored
from reconciler.api.v1beta1 import status as v1beta1
from reconciler.core.errors import Invalid
from reconciler.core.objects import ServiceKey, digest
from reconciler.git.commits import UNKNOWN
from reconciler.rollout.progress import FormerRevision, Gate, Phase
from reconciler.rollout.resources import Resources
from reconciler.spec.flat_yaml import read_written
from reconciler.spec.reader import read_documents
from reconciler.spec.schema import Model
from reconciler.spec.writer import dump_fields
from reconciler.status.message import summary_of

BRANCH = "reconciler/status"
PROBLEMS, DELETION, QUESTION = "problems", "deletion", "question"
_TOPICS = {PROBLEMS: "txt", DELETION: "yaml", QUESTION: "txt"}
_RARE = Field(exclude_if=lambda value: not value)


class Address(NamedTuple):
    cluster: str
    service: ServiceKey

    @property
    def path(self) -> str:
        return f"{self.cluster}/{self.service}.yaml"

    @property
    def removed_path(self) -> str:
        """Keeps the last status of a service that left Git before its revision was stable."""
        return f"{self.cluster}/{self.service}.removed"

    @classmethod
    def of(cls, path: str) -> Self | None:
        parts = path.removesuffix(".yaml").split("/")
        is_status = len(parts) == 3 and path.endswith(".yaml")
        return cls(parts[0], ServiceKey(parts[1], parts[2])) if is_status else None


class ControllerFile(NamedTuple):
    """A file that one controller writes about itself, while there is something to say."""

    cluster: str
    topic: str
    writer: str

    @property
    def path(self) -> str:
        return f"{self.cluster}/{self.topic}-{self.writer}.{_TOPICS[self.topic]}"

    @classmethod
    def of(cls, path: str) -> Self | None:
        cluster, _, name = path.partition("/")
        topic, _, writer = name.rpartition(".")[0].partition("-")
        found = cls(cluster, topic, writer)
        return found if topic in _TOPICS and "/" not in name and found.path == path else None


class Record(Model):
    """One version of a file on the status branch."""

    model_config = ConfigDict(validate_by_name=True)
    stored_as: ClassVar[type[Stored]]

    if TYPE_CHECKING:  # each kind of file has these, in a place of its own
        time: str = ""
        entry: str = ""

    @classmethod
    @cache
    def codec(cls) -> Codec[Self]:
        return Codec(cls, cls.stored_as)

    def following(self, previous: Self | None) -> Self:
        identity = digest([previous and previous.entry, self.codec().encode(self)], 16)
        return self.model_copy(update={"entry": identity})

    def is_in(self, content: bytes | None) -> bool:
        """Perhaps edited since."""
        return content is not None and (self.entry.encode() or self.encode()) in content

    def is_exactly(self, content: bytes | None) -> bool:
        return content == self.encode() or self.decode(content) == self

    def encode(self: Self) -> bytes:
        return dump_fields(self.codec().encode(self)).encode()

    @classmethod
    def decode(cls, content: bytes | None) -> Self | None:
        """None for a file that is missing, or that someone has damaged."""
        try:
            value = read_written(content or b"") or read_documents(content or b"", "")[0].value
            return cls.codec().decode(value)
        except (Invalid, ValidationError, IndexError):
            return None


class Status(Record):
    stored_as = v1beta1.Status

    format_version: int = v1beta1.FORMAT_VERSION
    phase: Phase
    commit: str
    revision: str = ""
    stable_revision: str = ""
    stage: int = 0
    traffic: int = 0
    message: str = ""

    time: str = ""
    stages: int = 0
    gate: Gate = Gate.NONE
    trouble: Annotated[str, _RARE] = ""  # what the cluster says is wrong
    replicas: int = 0
    new_replicas: int = 0
    old_replicas: int = 0
    new_pods: Annotated[Mapping[str, int], _RARE] = {}  # by role
    old_pods: Annotated[Mapping[str, int], _RARE] = {}
    peak_cpu: Annotated[float, _RARE] = 0  # these three are of the rollout to `revision`
    peak_memory_bytes: Annotated[int, _RARE] = 0
    peak_gpus: Annotated[float, _RARE] = 0
    images: tuple[str, ...] = ()
    revision_commit: Annotated[str, _RARE] = ""  # the one that made `revision`
    stable_commit: str = ""
    stable_since: float = 0
    recent: tuple[FormerRevision, ...] = ()
    restart: Annotated[str, _RARE] = ""  # its cause, if `revision` is one
    git_revisions: Annotated[Mapping[str, str], _RARE] = {}  # of those that `restartOn` made
    after_clusters: tuple[str, ...] = ()
    after_rollback: Annotated[bool, _RARE] = False  # so a release needs an approval
    fingerprint: Annotated[str, _RARE] = ""  # of all that `commit` asks of the service
    drains_by: str = ""  # proxy, requests or timer; empty until one of its pods has been read
    cut_off: int = 0  # requests that were still in flight when a drain ended
    failure: str = ""  # why `revision` was given up
    order: str = ""  # the last Order that was handled
    branch: str = ""  # empty for the remote's HEAD
    path: str = ""
    owner: str = ""
    cluster_id: str = ""
    entry: str = ""  # identifies this version of the file without parsing it

    @property
    def summary(self) -> str:
        """Its message, without the time and the advice."""
        return summary_of(self.message)

    @property
    def peak(self) -> Resources:
        return Resources(self.peak_cpu, self.peak_memory_bytes, self.peak_gpus)

    def with_peak(self, peak: Resources) -> Self:
        cpu, memory, gpus = peak
        return self.model_copy(
            update={"peak_cpu": cpu, "peak_memory_bytes": round(memory), "peak_gpus": gpus}
        )

    @property
    def blamed(self) -> str:
        """The commit that made its revision, or else one that has it."""
        return self.commit if self.revision_commit in ("", UNKNOWN) else self.revision_commit

    @property
    def milestone(self) -> tuple[object, ...]:
        """What must differ for a status to be worth a commit."""
        return (
            self.phase,
            self.commit,
            self.revision,
            self.stable_revision,
            self.stage,
            self.summary,
            self.branch,
            self.path,
            self.cluster_id,
            self.drains_by if self.phase == Phase.HEALTHY else "",
        )

    def as_in_git(self) -> Self:
        """With each revision as the source branch knows it."""
        if not (names := self.git_revisions):
            return self
        revision, stable = (names.get(x, x) for x in (self.revision, self.stable_revision))
        recent: dict[str, FormerRevision] = {}
        for former in self.recent:
            if (name := names.get(former.revision, former.revision)) != stable:
                recent.setdefault(name, replace(former, revision=name))
        changes = {"revision": revision, "stable_revision": stable, "recent": (*recent.values(),)}
        return self.model_copy(update=changes)

    @property
    def cause_of_failure(self) -> str:
        """The first release's files have it only in their message."""
        return self.failure or (self.summary.partition(": ")[2] if self.is_failing else "")

    @property
    def spent_order(self) -> str:
        """The order that has had its effect. One that may still hold it must be handled again."""
        may_be_paused = self.phase == Phase.INVALID and self.gate in (Gate.PAUSE, Gate.SUSPEND)
        return "" if self.phase == Phase.PAUSED or may_be_paused else self.order

    @property
    def is_failing(self) -> bool:
        """Its revision was given up. A return that people asked for is RollingBack too."""
        wanted = (self.stable_revision, *(former.revision for former in self.recent))
        rolling_back = self.phase == Phase.ROLLING_BACK and self.revision not in wanted
        return rolling_back or self.phase == Phase.ROLLED_BACK
