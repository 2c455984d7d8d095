"""Where one run of an experiment stands. Its stored form is in `api.v1beta1.experiment`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from reconciler.analysis.run import Run
from reconciler.analysis.verdict import AnalysisResult, Verdict


class TemplateStatus(StrEnum):
    """From best to worst."""

    SUCCESSFUL = "Successful"
    RUNNING = "Running"
    PROGRESSING = "Progressing"
    ERROR = "Error"
    FAILED = "Failed"

    @property
    def is_final(self) -> bool:
        return self not in (TemplateStatus.RUNNING, TemplateStatus.PROGRESSING)


@dataclass(frozen=True)
class ReplicaCounts:
    replicas: int = 0
    ready: int = 0
    available: int = 0


@dataclass(frozen=True)
class TemplateState:
    status: TemplateStatus
    since: float  # its last progress, from which the deadline counts
    counts: ReplicaCounts = ReplicaCounts()
    most_available: int = 0  # since it began to be Progressing
    collisions: int = 0
    message: str = ""
    allowances: Mapping[str, float] = field(default_factory=dict)  # to start, by container


@dataclass(frozen=True)
class ExperimentState:
    identity: str
    phase: AnalysisResult = AnalysisResult.PENDING
    message: str = ""
    available_at: float | None = None
    finished_at: float | None = None
    templates: Mapping[str, TemplateState] = field(default_factory=dict)
    runs: Mapping[str, Run] = field(default_factory=dict)  # by the name of the analysis
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)  # likewise
