"""The RolloutPolicy document."""

from fractions import Fraction
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    model_validator,
)

from reconciler.core.header_mirror import Header
from reconciler.core.objects import ServiceKey
from reconciler.spec.analysis import AnalysisRef
from reconciler.spec.experiment import ExperimentStep, Pairs
from reconciler.spec.freeze import Freeze
from reconciler.spec.judge import Judge
from reconciler.spec.matches import CookieMatch, HeaderMatch
from reconciler.spec.scalars import (
    Amount,
    Duration,
    Label,
    Name,
    Percent,
    PodAmount,
    ServiceName,
    Whole,
    format_duration,
    one_of,
)
from reconciler.spec.schema import FieldError, Model, OurDocument, added

MAX_STAGES = 100
MAX_ANALYSES = 10

Strategy = Literal["availability", "resourceUtil", "recreate", "inPlace"]
NodeLabels = tuple[tuple[str, str], ...]
BaselineMode = Literal["OLD", "NEW"]
Evaluation = AnalysisRef | Judge | ExperimentStep  # whatever comes to a verdict


def title_of(evaluation: Evaluation) -> str:
    if isinstance(evaluation, AnalysisRef):
        return f"analysis {evaluation.template_name}"
    return "the judge" if isinstance(evaluation, Judge) else "the experiment"


def _not_zero(surge: Amount) -> Amount:
    if not surge.number:
        raise ValueError("is the step size, so it cannot be 0; for no spare pod use resourceUtil")
    return surge


Analyses = Annotated[tuple[AnalysisRef, ...], Field(max_length=MAX_ANALYSES)]
Surge = Annotated[PodAmount, AfterValidator(_not_zero)]


class After(Model):
    """Something that must have been Healthy before a rollout starts."""

    service: ServiceName | None = None
    namespace: Label | None = None
    cluster: Name | None = None
    healthy_for: Duration = Field(default=0.0, alias="for")

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        if bool(self.service) == bool(self.cluster):
            raise ValueError("needs either a service, or a cluster that gets each change first")
        return self

    def awaited(self, waiter: ServiceKey) -> ServiceKey:
        return ServiceKey(self.namespace or waiter.namespace, self.service or waiter.name)

    def __str__(self) -> str:
        service = "/".join(filter(None, [self.namespace, self.service]))
        subject = f"this change in cluster {self.cluster}" if self.cluster else service
        soak = f" for {format_duration(self.healthy_for)}" if self.healthy_for else ""
        return f"{subject} Healthy{soak}"


class Stage(Model):
    traffic: Annotated[Percent, Field(ge=0, le=100)] | None = None
    replicas: PodAmount | None = None
    baseline: StrictBool = False
    header: HeaderMatch | None = None
    cookie: CookieMatch | None = added(None)
    mirror: Annotated[Percent, Field(ge=0, le=100)] = 0
    pause: Duration = 0.0
    analysis: Analyses = ()
    judge: Judge | None = None
    experiment: ExperimentStep | None = None
    approval: StrictBool = False
    nodes: Pairs = added(())

    @property
    def match(self) -> Header | None:
        """A cookie is matched as a header too."""
        written = self.header or self.cookie
        return written.as_header if written else None

    @property
    def evaluations(self) -> tuple[Evaluation, ...]:
        judge = self.judge
        if judge and self.pause > judge.min_duration:  # it watches for as long as the stage lasts
            judge = judge.model_copy(update={"min_duration": self.pause})
        return (*self.analysis, *filter(None, [judge, self.experiment]))

    @model_validator(mode="after")
    def _judge_outlasts_the_pause(self) -> Self:
        if self.judge and self.judge.max_duration and self.judge.max_duration <= self.pause:
            raise FieldError("must be longer than the stage's pause", "judge", "maxDuration")
        return self

    @model_validator(mode="after")
    def _has_a_level(self) -> Self:
        if (self.traffic is None and self.replicas is None) != bool(self.nodes):
            if self.nodes:
                raise FieldError("chooses the pods itself; remove traffic and replicas", "nodes")
            raise ValueError("needs traffic or replicas")
        has_pods = self.nodes or (self.replicas.number if self.replicas else self.traffic)
        for name in ("baseline", "header", "cookie", "mirror", "judge"):
            if getattr(self, name) and not has_pods:
                raise FieldError("needs pods of the new revision: add `replicas: 1`", name)
        if self.header and self.cookie:
            raise FieldError("a stage matches a header or a cookie; remove one", "cookie")
        if self.baseline and (self.traffic or 0) > 50:
            raise FieldError("must be at most 50, as the baseline gets as much", "traffic")
        return self


class Policy(Model):
    strategy: Annotated[Strategy, one_of(*get_args(Strategy))] = "availability"
    surge: Surge = Amount(Fraction(10), percent=True)
    rollback_surge: Surge | None = None
    drain: Duration = 5.0
    drain_timeout: Duration = added(900.0)
    router_delay: Duration | None = added(None)  # None: by what kind of router it is
    progress_deadline: Duration = 600.0
    on_failure: Annotated[
        Literal["propose", "revert", "none"], one_of("propose", "revert", "none")
    ] = "propose"
    rollback: Annotated[Literal["automatic", "manual"], one_of("automatic", "manual")] = "automatic"
    approve_after_rollback: StrictBool = False
    on_new_revision: Annotated[Literal["supersede", "queue"], one_of("supersede", "queue")] = (
        "supersede"
    )
    max_concurrent: Annotated[Whole, Field(ge=1)] | None = None  # of the services that share it
    stages: tuple[Stage, ...] = Field(default=(), max_length=MAX_STAGES)
    baseline_mode: Annotated[BaselineMode, one_of("OLD", "NEW")] = "OLD"
    analysis: Analyses = ()  # in the background of the whole rollout
    on_inconclusive: Annotated[Literal["hold", "rollback"], one_of("hold", "rollback")] = "hold"
    freeze: tuple[Freeze, ...] = ()
    after: tuple[After, ...] = ()

    @property
    def lingers_for(self) -> float:
        """How long a pod goes on serving once it has been deleted."""
        return max(self.drain, self.router_delay or 0)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.progress_deadline:
            raise FieldError("must be longer than 0s", "progressDeadline")
        if self.strategy == "recreate" and self.stages:
            raise FieldError("recreate never runs two revisions, so it has no stages", "stages")
        for index, after in enumerate(self.after):
            if after.service:
                raise FieldError("belongs in the Service that waits", "after", index, "service")
        return self


class PolicyDocument(OurDocument):
    spec: Policy = Policy()
