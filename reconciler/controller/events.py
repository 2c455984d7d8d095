"""Status events, for metrics, notifications and the dashboard. The bus outlasts each term."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import structlog

from reconciler.analysis.run import Run
from reconciler.controller.view import ControllerView
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Progress
from reconciler.spec.resolved import Service
from reconciler.status.objects import ObjectStatus
from reconciler.status.record import Status

log = structlog.get_logger()


@dataclass(frozen=True)
class RolloutSnapshot:
    """What a reconcile saw and decided."""

    service: Service
    progress: Progress
    observed: Observed
    runs: Mapping[str, Run]
    detail: str  # what changes too often to be committed


@dataclass(frozen=True)
class StatusEvent:
    key: ServiceKey
    status: Status | None  # None once the service is removed
    is_news: bool = False  # the status is worth a commit, and has not been told before
    rollout: RolloutSnapshot | None = None  # None for a service that has never had a good spec
    previous: Status | None = None  # the status that news replaces


@dataclass(frozen=True)
class ObjectEvent:
    key: ObjectKey
    status: ObjectStatus | None  # None once the plain object is no longer followed


@dataclass
class EventBus:
    leading: ControllerView | None = None  # set while this process is ready to act
    owner: str = ""  # once it is known
    leader: str = ""  # who holds the Lease, while this process waits for it
    led_until: float | None = None  # when its last term ended
    outage: str = ""  # why it cannot reach the Lease
    listeners: list[Callable[[StatusEvent], None]] = field(default_factory=list)
    object_listeners: list[Callable[[ObjectEvent], None]] = field(default_factory=list)
    on_leading: list[Callable[[ControllerView], None]] = field(default_factory=list)

    def lead(self, controller: ControllerView) -> None:
        self.leading = controller
        for listener in self.on_leading:
            listener(controller)

    def publish(self, event: StatusEvent) -> None:
        """Listeners run inside the reconcile, so they only take note. Their faults stop nothing."""
        for listener in self.listeners:
            try:
                listener(event)
            except Exception:
                log.exception("a listener failed", service=str(event.key))

    def publish_object(self, event: ObjectEvent) -> None:
        for listener in self.object_listeners:
            listener(event)
