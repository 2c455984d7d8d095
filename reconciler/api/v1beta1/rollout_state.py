"""A ServiceRollout's `status.state`."""

from pydantic import Field

from reconciler.api.codec import Stored
from reconciler.api.v1beta1.analysis import Run, Verdict
from reconciler.api.v1beta1.status import FormerRevision, Status
from reconciler.core.header_mirror import Header
from reconciler.core.objects import Manifest
from reconciler.spec.inference_pool import InferencePool
from reconciler.spec.schema import added
from reconciler.spec.service import Port, Role, RouteRef


class HeaderMirrorRouting(Stored):
    canary: str = ""
    header: Header | None = None
    mirror: int = 0


class StageExperiment(Stored):
    name: str
    weights: dict[str, int]
    state: str = "starting"
    served: bool = False
    outcome: Verdict | None = None


class HookRun(Stored):
    job: str
    state: str = "prepared"
    message: str = ""


class Hold(Stored):
    action: str
    channel: str
    note: str = ""


class StartTimer(Stored):
    used: dict[str, float] = {}
    ready: int = 0
    running: tuple[str, ...] = ()
    note: str = ""


class Turn(Stored):
    lacks: tuple[str, ...]
    in_quota: bool
    since: float
    is_blocked: bool = False
    holder: str = ""
    holder_rests: bool = False
    gives_up: str = ""
    waits: bool = False


class RoomUse(Stored):
    """It is `status.room`, beside the state."""

    service: str
    uses: tuple[str, ...] = ()
    node_selector: dict[str, str] = {}
    holds: bool = False
    goes_first: bool = False
    rests: bool = False
    turn: Turn | None = None


class ProgressTimer(Stored):
    elapsed: float = 0
    read_at: float | None = None
    most: dict[str, int] = {}
    trouble: str = Field("", alias="snag")
    at_gate: bool = False
    well_since: float | None = None
    size: int = 0
    starved: bool = False
    newest: float = added(0.0)
    writes_rejected: bool = added(False, alias="hindered")
    reported_reasons: tuple[str, ...] = added((), alias="told")
    starting: StartTimer = added(StartTimer())
    turn: Turn | None = added(None)
    placed: int = added(0)


class Report(Stored):
    phase: str = "Progressing"
    message: str = ""
    commit: str = ""
    stage: int = 0
    stages: int = 0
    gate: str = ""


class Replacement(Stored):
    revision: str
    instances: tuple[str, ...] = ()
    started: bool = False


class Progress(Stored):
    revision: str
    commit: str
    stable: str = ""
    stable_commit: str = ""
    stable_since: float = 0
    recent: tuple[FormerRevision, ...] = ()
    weights: dict[str, int] = {}
    selected: str = ""
    header_mirror: HeaderMirrorRouting = Field(HeaderMirrorRouting(), alias="detour")
    experiment: StageExperiment | None = None
    stage: int = 0
    reached_at: float | None = None
    entered_at: float | None = None
    exposed_at: float | None = None
    evidence: str = ""
    stages_hash: str = Field("", alias="ladder")
    passed: dict[str, int] = {}
    rests_at: int | None = None
    trusted: bool = False
    unfrozen: bool = False
    hooks: dict[str, HookRun] = {}
    began_hooks: bool = False
    restart_of: str = ""
    retries: int = 0
    failure: str = ""
    held_failure: str = ""
    after_rollback: bool = False
    stable_unusable: bool = Field(False, alias="stranded")
    hold: Hold | None = None
    handled: dict[str, str] = Field({}, alias="obeyed")
    timer: ProgressTimer = Field(ProgressTimer(), alias="stopwatch")
    report: Report = Report()
    in_emergency: bool = added(False, alias="escaping")
    no_baseline: bool = added(False)
    replacement: Replacement | None = added(None)
    exempt: tuple[str, ...] = added(())


class Revision(Stored):
    template: Manifest
    ports: tuple[Port, ...] = ()
    roles: dict[str, Role] = added({})
    size: int = added(0)
    pool: InferencePool | None = added(None)
    awaits_pool: bool = added(False)
    group: Manifest | None = added(None)


class Adoption(Stored):
    kind: str
    name: str
    uid: str
    revision: str
    template: str
    differs_at: str = ""


class Meter(Stored):
    metric: str = ""
    counts_scrapes: bool = False
    was_idle: bool = added(False)


class Health(Stored):
    cause: str = ""
    reported_kinds: tuple[str, ...] = Field((), alias="told")
    unwell_since: float | None = None
    well_since: float | None = None
    relapses: int = 0
    starting: int = 0
    arriving: bool = False


class Drains(Stored):
    meters: dict[str, Meter] = {}
    source: str = ""
    cut_off: int = 0
    counted: tuple[str, ...] = ()


class Succession(Stored):
    predecessor: str
    serves_since: float = 0


class State(Stored):
    progress: Progress
    revisions: dict[str, Revision] = {}
    referenced_routes: tuple[RouteRef, ...] = Field((), alias="borrowed")
    runs: dict[str, Run] = {}
    auto_revert: str = Field("", alias="remedy")
    journal: tuple[Status, ...] = ()
    adopted: Adoption | None = None
    health: Health = added(Health())
    drains: Drains = added(Drains())
    succession: Succession | None = added(None)
