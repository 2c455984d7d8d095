"""What a metric provider is, what it is given, and how it fails."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from reconciler.analysis.run import Memory
from reconciler.analysis.verdict import Verdict
from reconciler.core.objects import Manifest
from reconciler.spec.schema import Model

if TYPE_CHECKING:
    from reconciler.kube.client import Api

Options = TypeVar("Options", bound=Model)

UNWANTED = "unwanted"  # why a measurement is cancelled, unless it is the controller that stops


@dataclass(frozen=True)
class MeasurementContext:
    namespace: str
    identity: str  # of one measurement: the same after a restart, and never used for another
    api: "Api | None"
    started: float = 0.0  # the run
    memory: Memory = field(default_factory=dict)  # what the metric's last measurement left
    start_timeout: float = (
        0  # seconds for which a Job that the cluster will not take is offered again
    )


class MetricProvider(Protocol[Options]):
    """A source of measurements. It keeps no state, so one instance serves every analysis."""

    name: str  # its key under a metric's `provider:`
    options: type[Options]  # what is written under that key
    internal: bool = False  # only the analyses that the controller writes itself may name it
    gives_verdict: bool = False  # so the metric's conditions are not used
    time_fields: tuple[tuple[str, ...], ...] = ()  # paths of options that hold a time expression

    def needs_cluster(self, written: Manifest) -> bool:
        """Whether it uses `context.api`, given its options as a template has them."""
        return False

    def before_filling(self, written: Manifest) -> Manifest:
        """Its options in a form to which no argument's value can add structure."""
        return written

    async def measure(self, options: Options, context: MeasurementContext) -> Any | Verdict:
        """The `result` for the metric's conditions, or a Verdict if `gives_verdict`.

        The options have their arguments filled in. Raises ProviderError or HttpError.
        """
        ...


@dataclass(frozen=True)
class VerdictWithMemory(Verdict):
    memory: Memory = field(default_factory=dict)  # stored, and given to the next measurement


class ProviderError(Exception):
    """No measurement could be taken."""


class NotStartedError(Exception):
    """The cluster would not take a measurement's Job, which says nothing of the revision."""
