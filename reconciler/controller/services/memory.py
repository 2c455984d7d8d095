"""What one reconcile of a service leaves in memory for the next."""

from dataclasses import dataclass, field, replace

from reconciler.controller.pods.drains import DrainMemory
from reconciler.controller.routes.readiness import UnchangedSince
from reconciler.controller.writes import ApplyResult
from reconciler.core.objects import Manifest
from reconciler.rollout.deadline import ProgressTimer


@dataclass(slots=True)
class Memory:
    """What one reconcile of a service tells the next. Losing it costs only a little time."""

    apply_result: ApplyResult = field(default_factory=ApplyResult)
    fingerprint: str = ""  # of the spec that `apply_result` is about
    copies: dict[str, list[Manifest]] = field(default_factory=dict)  # of config, by revision
    timer: ProgressTimer | None = None
    unwritten_since: float | None = None  # every reconcile has broken off since then
    stored_at: float = float("-inf")  # by the monotonic clock
    restart_notes: tuple[str, ...] = ()
    restart_refused_at: str = ""  # the revision during which kubectl asked for one in vain
    unlabelled_jobs: frozenset[str] = frozenset()  # finished hooks whose pods have been seen to
    routes_unchanged_since: UnchangedSince = field(default_factory=dict)
    group_crashes: dict[str, str] = field(default_factory=dict)  # by revision
    drains: DrainMemory = field(default_factory=DrainMemory)

    def follow(self, fingerprint: str) -> None:
        """What the API server refused of one spec says nothing about the next."""
        if self.fingerprint != fingerprint:
            self.fingerprint, self.apply_result = fingerprint, ApplyResult()
            self.drains.undrainable = ""

    def note(self, apply_result: ApplyResult) -> None:
        """Keeps a refusal's first wording: one with a request id in it would be news each time."""
        same = apply_result.cause == self.apply_result.cause
        self.apply_result = (
            replace(apply_result, refusal=self.apply_result.refusal) if same else apply_result
        )
