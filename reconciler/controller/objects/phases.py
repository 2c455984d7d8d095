"""Turns what is seen of a plain object over time into the phase that is committed. Pure.

kstatus has no clock: a StatefulSet with a bad image is InProgress for ever, and one whose pod is
replaced is InProgress for a moment. Every report is a commit, and `wait` needs an end. So a fault
must last before it is reported, an object that makes no progress fails at a deadline, and one that
keeps relapsing must stay well for longer each time, as a service must.
"""

from dataclasses import dataclass, replace

from reconciler.health import HealthState, ObjectHealth
from reconciler.rollout.health import FORGIVEN_AFTER, SILENT_GRACE, recovery_after
from reconciler.rollout.progress import Phase
from reconciler.spec.scalars import format_duration

SETTLE = 5.0  # seconds in which a new pod may crash, or an operator answer a change
FAULT_GRACE = 60.0  # a registry that is busy, or a database that starts too, takes less
_MOST_REASONS = 5  # in one phase. An operator may give a new one with each attempt.


@dataclass(frozen=True)
class Course:
    """Of one version of an object's document."""

    phase: Phase = Phase.PROGRESSING
    message: str = "it is applied, and not ready yet"
    is_waiting: bool = False
    is_changed: bool = False  # by us, and not Healthy since
    reported_at: float = 0
    reasons: tuple[str, ...] = ()  # those that this phase has reported

    well_since: float | None = None
    progress: int | None = None  # the most so far; None while it is well
    progressed_at: float = 0
    faulty_since: float | None = None
    relapses: int = 0
    recovered_at: float | None = None

    @property
    def is_unwell(self) -> bool:
        return self.phase in (Phase.DEGRADED, Phase.FAILED)


def advance(
    course: Course, seen: ObjectHealth, now: float, *, deadline: float, settle: float = SETTLE
) -> tuple[Course, float | None]:
    """Also returns the seconds after which time alone may change the answer."""
    if seen.state == HealthState.CURRENT:
        return _well(course, seen, now, settle)
    if seen.is_waiting:
        waiting = replace(course, well_since=None, progress=None, faulty_since=None)
        return _reported(waiting, Phase.PROGRESSING, seen, now), None
    course = _timed(course, seen, now)
    is_failed = seen.state == HealthState.FAILED
    stalls_at = course.progressed_at + deadline
    if course.faulty_since is not None and (is_failed or seen.is_faulty):
        faulty_at = course.faulty_since + (SETTLE if is_failed else FAULT_GRACE)
    else:  # with no cause, only what has been Healthy is Degraded
        faulty_at = (
            course.progressed_at + SILENT_GRACE if course.phase == Phase.HEALTHY else stalls_at
        )

    if is_failed and now >= faulty_at:
        return _reported(course, Phase.FAILED, seen, now), None
    if now >= stalls_at:
        stalled = f"no progress for {format_duration(deadline)}: {seen.message}"
        return _reported(course, Phase.FAILED, replace(seen, message=stalled), now), None
    left = min(at for at in (stalls_at, faulty_at) if at > now) - now
    if now >= faulty_at:
        phase = course.phase if course.is_unwell else Phase.DEGRADED
        return _reported(course, phase, seen, now), left
    if course.phase != Phase.PROGRESSING:
        return course, left
    if seen.reason not in course.reasons and (early := course.reported_at + SETTLE - now) > 0:
        return course, min(early, left)
    return _reported(course, Phase.PROGRESSING, seen, now), left


def _well(
    course: Course, seen: ObjectHealth, now: float, settle: float
) -> tuple[Course, float | None]:
    since = now if course.well_since is None else course.well_since
    course = replace(course, well_since=since)
    needed = recovery_after(course.relapses) if course.is_unwell else settle * course.is_changed
    if (left := since + needed - now) > 0:
        return course, left
    if course.is_unwell:
        course = replace(course, recovered_at=now)
    # What is Healthy may say so in another way, as a Job does that has completed.
    healthy = replace(seen, reason=seen.message)
    return _reported(replace(course, is_changed=False), Phase.HEALTHY, healthy, now), None


def _timed(course: Course, seen: ObjectHealth, now: float) -> Course:
    """A pod that crashes is ready for a moment each time, which restarts no timer."""
    was_well = course.well_since is not None and now - course.well_since >= SETTLE
    if was_well or course.progress is None or seen.progress > course.progress:
        course = replace(course, progress=seen.progress, progressed_at=now, faulty_since=None)
    if course.faulty_since is None and (seen.is_faulty or seen.state == HealthState.FAILED):
        course = replace(course, faulty_since=now)
    return replace(course, well_since=None)


def _reported(course: Course, phase: Phase, seen: ObjectHealth, now: float) -> Course:
    if (phase, seen.is_waiting) != (course.phase, course.is_waiting):
        if phase in (Phase.DEGRADED, Phase.FAILED) and not course.is_unwell:
            at = course.recovered_at
            is_relapse = at is not None and now - at < FORGIVEN_AFTER
            course = replace(course, relapses=course.relapses + 1 if is_relapse else 0)
        course = replace(course, phase=phase, is_waiting=seen.is_waiting, reasons=())
    elif seen.reason in course.reasons or len(course.reasons) >= _MOST_REASONS:
        return course
    reasons = (*course.reasons, seen.reason)
    return replace(course, message=seen.message, reported_at=now, reasons=reasons)
