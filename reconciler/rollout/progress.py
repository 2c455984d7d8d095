"""What a rollout remembers between reconciles. It is stored in the ServiceRollout."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Literal

from reconciler.analysis.verdict import Verdict
from reconciler.core.header_mirror import NO_HEADER_MIRROR, HeaderMirrorRouting
from reconciler.core.names import baseline_revision
from reconciler.rollout.deadline import ProgressTimer

RECENT_REVISIONS = 10
RECENT_SECONDS = 30 * 86400


class Phase(StrEnum):
    PROGRESSING = "Progressing"
    WAITING = "Waiting"
    PAUSED = "Paused"
    HEALTHY = "Healthy"
    DEGRADED = "Degraded"  # no decision reports it: see `health`
    ROLLING_BACK = "RollingBack"
    ROLLED_BACK = "RolledBack"
    FAILED = "Failed"
    INVALID = "Invalid"


class Gate(StrEnum):
    """What a rollout is waiting for. Users' scripts match on the values, so none may change."""

    NONE = ""
    AFTER = "after"  # another service or cluster to be Healthy
    PAUSE = "pause"  # a stage's timed pause, or `reconciler pause`
    ANALYSIS = "analysis"
    INCONCLUSIVE = "inconclusive"  # an analysis ended with no verdict
    APPROVAL = "approval"
    FREEZE = "freeze"
    TURN = "turn"  # one of the policy's `maxConcurrent` slots, or another service's spare room
    HOOK = "hook"
    ROLLBACK = "rollback"  # it has failed, and the policy says `rollback: manual`
    SUSPEND = "suspend"
    BLOCKED = "blocked"  # the revision that it is going back to does not become ready
    WRITE = "write"  # the API server rejects a write

    @classmethod
    def _missing_(cls, value: object) -> "Gate | None":
        """A gate that a later release has stored keeps its text, and has none of the properties."""
        if not isinstance(value, str):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_, unknown._value_ = "UNKNOWN", value
        return unknown

    @property
    def is_approvable(self) -> bool:
        """`reconciler approve` opens it."""
        return self in (Gate.APPROVAL, Gate.INCONCLUSIVE)

    @property
    def is_failure(self) -> bool:
        """Something has gone wrong, and the controller can neither go on nor go back."""
        return self in (Gate.ROLLBACK, Gate.BLOCKED, Gate.WRITE)

    @property
    def needs_person(self) -> bool:
        return self.is_approvable or self.is_failure

    @property
    def is_routine(self) -> bool:
        """A healthy rollout passes it unaided, and nobody needs to hear of it at once."""
        return self in (Gate.NONE, Gate.PAUSE, Gate.ANALYSIS, Gate.HOOK, Gate.TURN)


@dataclass(frozen=True)
class Report:
    """What Git is told. It changes at milestones only, since every change is a commit."""

    phase: Phase = Phase.PROGRESSING
    message: str = ""
    commit: str = ""
    stage: int = 0  # the last one reached
    stages: int = 0
    gate: Gate = Gate.NONE


@dataclass(frozen=True)
class FormerRevision:
    """A revision that was stable, and the last commit that asked for it."""

    revision: str
    commit: str
    until: float


@dataclass(frozen=True)
class Hold:
    action: Literal["pause", "suspend"]
    channel: str
    note: str = ""


@dataclass(frozen=True)
class StageExperiment:
    """It keeps its pods until it has `ended`, which is once they serve no more requests."""

    name: str
    weights: Mapping[str, int]  # of each variant, zeros too
    state: Literal["starting", "routed", "ending", "ended"] = "starting"
    served: bool = False  # the routers have confirmed its weights
    outcome: Verdict | None = None


@dataclass(frozen=True)
class HookRun:
    job: str
    state: Literal["prepared", "started", "done", "failed"] = "prepared"
    message: str = ""


@dataclass(frozen=True)
class Replacement:
    """A step in place: these instances are to get pods of `revision`, or to go if surplus."""

    revision: str  # empty if all are surplus
    instances: tuple[str, ...] = ()
    started: bool = False  # the routers no longer count on their pods


@dataclass(frozen=True)
class Progress:
    revision: str  # what Git asks for
    commit: str
    stable: str = ""
    stable_commit: str = ""
    stable_since: float = 0
    recent: tuple[FormerRevision, ...] = ()  # newest first

    weights: Mapping[str, int] = field(default_factory=dict)
    selected: str = ""  # the revision that callers inside the cluster get; empty for all
    header_mirror: HeaderMirrorRouting = NO_HEADER_MIRROR
    experiment: StageExperiment | None = None
    replacement: Replacement | None = None
    exempt: tuple[str, ...] = ()  # nodes whose pods were failing before this rollout

    stage: int = 0  # being approached, or held
    reached_at: float | None = None  # None again if it loses all its pods
    entered_at: float | None = None  # when it was first reached, so that a crash erases nothing
    exposed_at: float | None = None  # when `revision` first had traffic
    evidence: str = ""  # on which it passed its last stage
    stages_hash: str = ""  # identifies the stages that `stage` counts
    passed: Mapping[str, int] = field(default_factory=dict)  # the traffic at each kind of gate
    rests_at: int | None = None  # the split that it has reached, and stays at
    trusted: bool = False  # `revision` was recently stable, so nothing gates it
    unfrozen: bool = False  # a commit let it through freezes
    hooks: Mapping[str, HookRun] = field(default_factory=dict)  # of `revision`, by name
    began_hooks: bool = False  # in this attempt, unlike those that it inherits
    restart_of: str = ""  # the code of `revision`, if that is a restart
    retries: int = 0
    failure: str = ""
    held_failure: str = ""  # one that only a person may roll back
    after_rollback: bool = False  # no release has become stable since one
    in_emergency: bool = False  # the way back gives up capacity, to be done at once
    stable_unusable: bool = False  # the stable revision cannot take its traffic back
    no_baseline: bool = False  # the stable code does not start, so stages go without a copy of it

    hold: Hold | None = None
    handled: Mapping[str, str] = field(default_factory=dict)  # the last order of each channel
    timer: ProgressTimer = field(default_factory=ProgressTimer)
    report: Report = field(default_factory=Report)

    @property
    def traffic(self) -> int:
        return self.weights.get(self.revision, 0)

    @property
    def routed_weights(self) -> Mapping[str, int]:
        """What routes are told. A running experiment has its shares from the stable revision."""
        if not (self.experiment and self.experiment.state == "routed"):
            return self.weights
        left = self.weights.get(self.stable, 0) - sum(self.experiment.weights.values())
        weights = {**self.weights, **self.experiment.weights, self.stable: left}
        return self.weights if left < 0 else {name: x for name, x in weights.items() if x}

    @property
    def baseline(self) -> str:
        return baseline_revision(self.stable, self.revision)

    @property
    def under_way(self) -> bool:
        """A revision is replacing the stable one."""
        return self.stable not in ("", self.revision) and not self.failure

    @property
    def is_staged(self) -> bool:
        """It is on its way through stages and their gates."""
        return self.under_way and not (self.trusted or self.held_failure) and self.rests_at is None

    def promoted(self, now: float) -> "Progress":
        """With `revision` as the stable one."""
        names = [former.revision for former in self.recent]
        if self.trusted:
            # Whatever people went back from has lost their trust.
            recent = self.recent[names.index(self.revision) + 1 :]
        else:
            outgoing = [FormerRevision(self.stable, self.stable_commit, now)] if self.stable else []
            older = [former for former in self.recent if former.revision != self.revision]
            recent = (*outgoing, *older)[:RECENT_REVISIONS]
        return replace(
            self, stable=self.revision, stable_commit=self.commit, stable_since=now, recent=recent
        )

    def trusts(self, revision: str, now: float) -> bool:
        return any(x.revision == revision and now - x.until < RECENT_SECONDS for x in self.recent)

    @property
    def suspended(self) -> bool:
        return self.hold is not None and self.hold.action == "suspend"
