"""Decides when a service with no rollout under way is Degraded, and when it has recovered.

Every change of phase is a commit on the status branch. So trouble must last for a grace period
before it is reported, and a service that keeps relapsing must stay well for longer each time. This
changes only what is reported, and never a move.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from reconciler.rollout.observed import Observed, reason_of
from reconciler.rollout.progress import Phase, Progress, Report
from reconciler.rollout.starts import Start
from reconciler.spec.scalars import format_duration

# Seconds for which trouble must last, since each change of phase is a commit.
DOWN_GRACE, SHORT_GRACE, SILENT_GRACE = 10.0, 30.0, 120.0
_RECOVERIES = (5.0, 60.0, 600.0, 1800.0)  # how long it must stay well, by its relapses
FORGIVEN_AFTER = 3600.0


@dataclass(frozen=True)
class Symptom:
    kind: str  # unlike the cause, it holds no count and no name of a pod
    cause: str
    grace: float


@dataclass(frozen=True)
class Health:
    cause: str = ""  # empty unless it is Degraded
    reported_kinds: tuple[str, ...] = ()  # the kinds of symptom that this spell has reported
    unwell_since: float | None = None
    well_since: float | None = None  # after its last spell
    relapses: int = 0
    starting: int = 0  # pods that an autoscaler has added, and that have yet to be ready
    arriving: bool = False  # the gateways have yet to accept what its commit asks

    @property
    def recovery(self) -> float:
        return recovery_after(self.relapses)


def recovery_after(relapses: int) -> float:
    return _RECOVERIES[min(relapses, len(_RECOVERIES) - 1)]


def carried_over(health: Health, before: Progress | None, progress: Progress) -> Health:
    """Each commit is judged afresh. A rollout has had its routes confirmed on the way."""
    if progress.report.phase != Phase.HEALTHY:
        return Health()
    if before and (before.report.phase, before.report.commit) == (Phase.HEALTHY, progress.commit):
        return health
    return Health(arriving=not before or before.stable in ("", progress.stable))


def with_growth(health: Health, observed: Observed, size: int) -> Health:
    """New pods may take minutes to load."""
    added = max(0, size - observed.wanted)
    return replace(health, starting=max(0, min(size - observed.serving, health.starting + added)))


def symptom_of_pods(
    health: Health, observed: Observed, size: int, starts: Sequence[Start] = ()
) -> Symptom | None:
    """Pods that are within their time to start are no fault while others serve, and no cure."""
    if cut_off := [x for x in observed.revisions.values() if x.unreachable and x.serving]:
        return Symptom("unreachable", cut_off[0].trouble, DOWN_GRACE)
    troubled = [pods for pods in observed.revisions.values() if pods.trouble and pods.wanted]
    # A cluster's own autoscaler needs unschedulable pods, in order to add nodes.
    is_broken = any(not pods.unschedulable for pods in troubled)
    replaced = len(starts) if observed.serving and not health.cause else 0
    if observed.serving >= size - (0 if is_broken else max(health.starting, replaced)):
        return None
    trouble = troubled[0].trouble if troubled else ""
    kind, count, grace = "short", "some of its pods are not ready", SHORT_GRACE
    if not observed.serving:
        kind, count, grace = "down", f"0 of {size} pods are ready", DOWN_GRACE
    cause = trouble or next((each.note for each in starts), "")
    return Symptom(f"{kind} {reason_of(trouble)}", "; ".join(filter(None, [count, cause])), grace)


def next_health(health: Health, symptom: Symptom | None, now: float) -> tuple[Health, float | None]:
    """Also returns the seconds after which time alone may change the answer."""
    if symptom is None:
        return _well(replace(health, unwell_since=None, arriving=False), now)
    if health.cause:
        health = replace(health, well_since=None)
        return (
            health if symptom.kind in health.reported_kinds else _degraded(health, symptom)
        ), None
    since = now if health.unwell_since is None else health.unwell_since
    if (left := since + symptom.grace - now) > 0:
        return replace(health, unwell_since=since), min(left, DOWN_GRACE)
    is_relapse = health.well_since is not None and now - health.well_since < FORGIVEN_AFTER
    spell = Health(relapses=health.relapses + 1 if is_relapse else 0, starting=health.starting)
    return _degraded(spell, symptom), None


def _degraded(health: Health, symptom: Symptom) -> Health:
    return replace(
        health, cause=symptom.cause, reported_kinds=(*health.reported_kinds, symptom.kind)
    )


def _well(health: Health, now: float) -> tuple[Health, float | None]:
    if not health.cause:
        return health, None
    health = replace(health, well_since=now if health.well_since is None else health.well_since)
    if (left := (health.well_since or 0) + health.recovery - now) > 0:
        return health, left
    return replace(health, cause="", reported_kinds=()), None


def reported(health: Health, progress: Progress, *, is_first: bool) -> Report:
    """Decisions go on from the report that they made, so this one is only for others to read."""
    report, revision = progress.report, progress.revision
    if health.cause:
        message = f"{revision} is degraded: {health.cause}"
        if health.relapses:
            message += f"; after a relapse it must stay well for {format_duration(health.recovery)}"
        return replace(report, phase=Phase.DEGRADED, message=message)
    if health.arriving:
        message = f"{'deploying' if is_first else 'updating'} {revision}"
        return Report(Phase.PROGRESSING, message, report.commit)
    return report


def traffic_served(progress: Progress, observed: Observed) -> int:
    """Routes name a first revision from the start, but it takes nothing until a pod is ready."""
    return progress.traffic if progress.stable or observed.serving else 0
