"""Follows the health of plain objects, and hands each change of it to Git and to the dashboard.

After a restart, an object's phase is read back from its status file, and its timers start again.
"""

from dataclasses import dataclass, replace

from reconciler.controller.events import EventBus, ObjectEvent
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.objects.causes import PodCauses, makes_pods
from reconciler.controller.objects.jobs import FINISHED
from reconciler.controller.objects.phases import SETTLE, Course, advance
from reconciler.controller.objects.secrets import SecretValues
from reconciler.controller.settings import Settings
from reconciler.controller.source.git_state import GitState
from reconciler.controller.workqueue import Result
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core.exit_status import ExitStatus
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.health import (
    HealthState,
    ObjectHealth,
    has_health,
    health_of,
    is_custom,
    may_have_health,
)
from reconciler.kube import clock
from reconciler.kube.change import Change
from reconciler.kube.errors import Refused
from reconciler.repository.repository import Repository
from reconciler.rollout.gates import timestamp
from reconciler.rollout.progress import Phase
from reconciler.spec.object_rules import progress_deadline
from reconciler.spec.resolved import containers
from reconciler.spec.start_time import start_allowance
from reconciler.status.objects import ObjectAddress, ObjectStatus, fingerprint_of


@dataclass(slots=True)
class _Followed:
    document: Manifest
    fingerprint: str
    commit: str
    course: Course
    status: ObjectStatus | None  # the last that was reported, perhaps of an earlier document


class HealthReporter:
    def __init__(
        self,
        settings: Settings,
        cluster: Cluster,
        git: GitState,
        status_writer: StatusWriter,
        bus: EventBus,
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._git = git
        self._status_writer = status_writer
        self._bus = bus
        self._causes = PodCauses(cluster.api)
        self._secrets = SecretValues(Repository(), cluster.owned)
        self._followed: dict[ObjectKey, _Followed] = {}  # by the live object's key

    async def applied(
        self, document: Manifest, change: Change, known: ObjectHealth | None = None
    ) -> Result:
        """`known` is given where the live object does not tell the health of this document."""
        key = self._live_key(ObjectKey.of(document))
        if not may_have_health(document):
            self.forget(key)
            return Result()
        followed = self._follow(key, document, is_written=change.verb != "keep")
        if change.verb == "create" and not followed.course.is_changed:  # the cluster had lost it
            followed.course = Course(is_changed=True, reported_at=clock.now())
        live, now, look_in = self._cluster.owned.get(key), clock.now(), None
        if known is FINISHED and followed.course.phase == Phase.FAILED:  # which it stays
            self._report(key, followed)
            return self._result(followed, None)
        if not (known or (live and (followed.status or has_health(live)))):
            return Result()
        seen = known or health_of(live or {})
        is_lagging = seen.state in (HealthState.IN_PROGRESS, HealthState.FAILED)
        if live and not known and is_lagging and makes_pods(key) and not seen.is_waiting:
            seen, look_in = await self._causes.explain(live, seen, now)
        else:
            self._causes.forget(key)
        delays = (self._advance(key, followed, seen, now), look_in)
        return self._result(followed, min((x for x in delays if x is not None), default=None))

    def refused(self, key: ObjectKey, document: Manifest, error: Refused) -> None:
        """The work queue tries again by itself."""
        key = self._live_key(key)
        recorded = self._recorded(key)
        is_anothers = recorded and recorded.owner != self._settings.owner
        if may_have_health(document) and not is_anothers:
            seen = ObjectHealth.faulty("Refused", f"it cannot be applied: {error}")
            self._advance(key, self._follow(key, document, is_written=True), seen, clock.now())

    def forget(self, key: ObjectKey) -> None:
        self._causes.forget(key)
        followed, recorded = self._followed.pop(key, None), self._recorded(key)
        if (followed and followed.status) or (recorded and recorded.owner == self._settings.owner):
            self._status_writer.submit_at(self._address(key), (None,))
            self._bus.publish_object(ObjectEvent(key, None))

    def _follow(self, key: ObjectKey, document: Manifest, *, is_written: bool) -> _Followed:
        known = self._followed.get(key)
        if known and known.document is document:
            return known
        fingerprint = fingerprint_of(document)
        last = known.status if known else self._recorded(key)
        if known and known.fingerprint == fingerprint:
            followed = replace(known, document=document)
        elif last and not known and last.fingerprint == fingerprint:
            followed = _Followed(document, fingerprint, last.commit, _resumed(last), last)
        else:
            is_changed = is_written or bool(known or last)
            commit = self._git.snapshot.commit if self._git.snapshot and is_changed else ""
            course = Course(is_changed=is_changed, reported_at=clock.now() if is_changed else 0)
            followed = _Followed(document, fingerprint, commit, course, last)
        self._followed[key] = followed
        return followed

    def _advance(
        self, key: ObjectKey, followed: _Followed, seen: ObjectHealth, now: float
    ) -> float | None:
        may_turn = makes_pods(key) or key.kind == "Pod" or is_custom(key)
        before, deadline = (
            followed.course,
            deadline_of(followed.document, self._cluster.owned.get(key)),
        )
        is_current = seen.state == HealthState.CURRENT
        if self._settings.once and before.phase == Phase.HEALTHY and not is_current:
            before, followed.commit = Course(), ""  # it will not stay to see whether this lasts
        course, delay = advance(before, seen, now, deadline=deadline, settle=SETTLE * may_turn)
        if course.message != before.message and course.phase != Phase.HEALTHY:
            course = replace(course, message=self._without_secrets(course.message, key))
        followed.course = course
        self._report(key, followed)
        return delay

    def _report(self, key: ObjectKey, followed: _Followed) -> None:
        settings, course, last = self._settings, followed.course, followed.status
        fields = {
            "phase": course.phase,
            "message": course.message,
            "waiting": course.is_waiting,
            "commit": followed.commit,
            "fingerprint": followed.fingerprint,
            "branch": settings.branch or "",
            "path": settings.path,
            "owner": settings.owner,
            "cluster_id": settings.cluster_id,
        }
        if not last or any(getattr(last, name) != value for name, value in fields.items()):
            is_same = last and (last.phase, last.fingerprint) == (
                course.phase,
                followed.fingerprint,
            )
            time = last.time if last and is_same else timestamp(clock.now())
            followed.status = ObjectStatus.model_validate(fields | {"time": time}).following(last)
        self._status_writer.submit_at(self._address(key), (followed.status,))
        self._bus.publish_object(ObjectEvent(key, followed.status))

    def _result(self, followed: _Followed, delay: float | None) -> Result:
        """`--once` waits for what was changed, and fails for it. All else is only reported."""
        course = followed.course
        if self._settings.once and course.is_unwell and course.well_since is not None:
            return Result(delay, converged=False)  # until its recovery is committed
        if not (self._settings.once and course.is_changed) or course.is_waiting:
            return Result(delay)
        if course.is_unwell:
            return Result(delay, exit_status=ExitStatus.FAILED)
        return Result(delay, converged=False)

    def _without_secrets(self, message: str, key: ObjectKey) -> str:
        if self._secrets.repository is not self._git.repository:
            self._secrets = SecretValues(self._git.repository, self._cluster.owned)
        return self._secrets.hidden_in(message, key.namespace)

    def _live_key(self, key: ObjectKey) -> ObjectKey:
        resource = self._cluster.owned.watched(key.group, key.kind)
        return key._replace(namespace="") if resource and not resource.namespaced else key

    def _address(self, key: ObjectKey) -> ObjectAddress:
        return ObjectAddress(self._settings.cluster, key)

    def _recorded(self, key: ObjectKey) -> ObjectStatus | None:
        return self._status_writer.latest.plain_object(self._address(key))


def deadline_of(document: Manifest, live: Manifest | None) -> float:
    """With the time that its pods' probes give them to start."""
    template = dig(live, "spec", "template") if makes_pods(ObjectKey.of(document)) else None
    return progress_deadline(document) + sum(
        map(start_allowance, containers(template) if template else ())
    )


def _resumed(last: ObjectStatus) -> Course:
    is_changed = bool(last.commit) and last.phase == Phase.PROGRESSING
    return Course(last.phase, last.message, last.waiting, is_changed, clock.now())
