"""An ExperimentRun's `spec.experiment` and `status.state`."""

from reconciler.api.codec import DurationText, Stored
from reconciler.api.v1beta1.analysis import Analysis, Run, Verdict
from reconciler.core.objects import Manifest
from reconciler.spec.schema import added


class Variant(Stored):
    name: str
    replicas: int = 1
    min_ready_seconds: int = 0
    selector: Manifest
    template: Manifest
    pod_template_hash: str
    ports: tuple[Manifest, ...] = ()
    service_name: str = ""


class ResolvedAnalysis(Stored):
    name: str
    analysis: Analysis
    required: bool = False
    tagged: dict[str, str] = {}


class Experiment(Stored):
    namespace: str
    name: str
    identity: str
    templates: tuple[Variant, ...]
    analyses: tuple[ResolvedAnalysis, ...] = ()
    built_ins: dict[str, str] = {}
    duration: DurationText | None = None
    progress_deadline_seconds: int = 600
    scale_down_delay_seconds: int = 30
    terminate: bool = False
    hold: bool = False
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Counts(Stored):
    replicas: int = 0
    ready: int = 0
    available: int = 0


class TemplateState(Stored):
    status: str
    since: float
    counts: Counts = Counts()
    most_available: int = 0
    collisions: int = 0
    message: str = ""
    allowances: dict[str, float] = added({})


class State(Stored):
    identity: str
    phase: str = "Pending"
    message: str = ""
    available_at: float | None = None
    finished_at: float | None = None
    templates: dict[str, TemplateState] = {}
    runs: dict[str, Run] = {}
    verdicts: dict[str, Verdict] = {}
