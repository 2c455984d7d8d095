"""What has become of a commit's plain objects, as `reconciler wait` reports it.

Only those count that the commit changed, or that `wait` was given by name. An object without a
status may never get one: a custom resource need not report, and an earlier release of the
controller writes none. Such an object is a doubt, which passes with time, and never an obstacle.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from reconciler.commands.outcome import CommitOutcome, CommitQuery, CommitResult
from reconciler.core.objects import ObjectKey
from reconciler.health import is_custom
from reconciler.repository.blame import MAX_COMMITS
from reconciler.rollout.progress import Phase
from reconciler.status.objects import ObjectAddress, ObjectStatus, is_named, is_workload_key
from reconciler.status.snapshot import StatusSnapshot

_WORST_FIRST = (
    CommitResult.FAILED,
    CommitResult.DEGRADED,
    CommitResult.PENDING,
    CommitResult.SUPERSEDED,
    CommitResult.HEALTHY,
)


@dataclass(frozen=True)
class ObjectOutcomes:
    query: CommitQuery
    cluster: str
    snapshot: StatusSnapshot
    earlier: Callable[[str], Iterable[bytes | None]]  # a file's versions, newest first
    with_changed: bool  # or else only those that are named

    @cached_property
    def named(self) -> list[ObjectKey]:
        """Those that the name stands for, unless it is a service's, or may be a broken one's."""
        desired, name = self.query.desired, self.query.states.key
        found = [key for key in desired.objects if is_named(key, name)]
        may_be_service = desired.declared or desired.is_broken
        is_unclear = desired.problems and not any(map(is_workload_key, found))
        return [] if may_be_service or is_unclear else found

    def after(self, service: CommitOutcome | None) -> CommitOutcome:
        """The whole outcome, given that of a Healthy service. Without one, `named` must be some."""
        is_taken_up = bool(service and service.status and self._is_since(service.status.commit))
        keys = self.query.desired.objects if self.with_changed else self.named
        found = [
            replace(each, message=f"{self._address(key).key}: {each.message}")
            for key in sorted(keys, key=lambda each: (each not in self.named, each))
            if (each := self._of(key, is_taken_up=is_taken_up))
        ]
        worst = min(
            found, key=lambda x: (_WORST_FIRST.index(x.result), not x.doubtful), default=None
        )
        if service and (not worst or (worst.result == CommitResult.HEALTHY and not worst.doubtful)):
            return service
        assert worst
        if service and worst.result == CommitResult.HEALTHY:
            worst = replace(worst, message=f"{service.message}; {worst.message}")
        elif worst.result != CommitResult.HEALTHY:
            more = sum(each.result == worst.result for each in found) - 1
            worst = replace(worst, message=worst.message + f" (and {more} more)" * bool(more))
        return replace(worst, status=service.status if service else None)

    def _of(self, key: ObjectKey, *, is_taken_up: bool) -> CommitOutcome | None:
        """None for an object that is not waited for."""
        wanted, address = self.query.desired.objects[key], self._address(key)
        status, is_ours = self.snapshot.plain_object(address), self._is_ours(key)
        if not status:
            return self._unreported(key, is_taken_up=is_taken_up) if is_ours else None
        is_still_wanted = self.query.newest.objects.get(key) == wanted
        if status.commit == self.query.commit:  # also after a push of several commits
            return _outcome(status)
        if status.fingerprint == wanted or (is_still_wanted and self._is_since(status.commit)):
            return _outcome(status) if is_ours else None
        if not is_ours:
            return _doubt("its last change has no status") if is_still_wanted else None
        if is_still_wanted:
            return CommitOutcome(CommitResult.PENDING, "the controller has not applied it")
        return self._overtaken(key, address)

    def _unreported(self, key: ObjectKey, *, is_taken_up: bool) -> CommitOutcome | None:
        is_asked = key in self.named
        if key not in self.query.newest.objects:
            removed = CommitOutcome(CommitResult.SUPERSEDED, "a later commit has removed it")
            return removed if is_asked else None
        is_problem = any(str(key) in each for each in self.query.reported)
        if not is_custom(key) and (is_asked or (self._are_reported and not is_problem)):
            return CommitOutcome(CommitResult.PENDING, "it has no status in this cluster")
        is_silent = is_taken_up or (is_custom(key) and key in self._before)
        return None if is_silent and not is_asked else _doubt("it reports no health")

    def _overtaken(self, key: ObjectKey, address: ObjectAddress) -> CommitOutcome | None:
        """A failure stays one after its revert."""
        for status in self._versions(address):
            is_met = status.fingerprint == self.query.desired.objects[key]
            if is_met and self._is_since(status.commit):
                if (found := _outcome(status)).result != CommitResult.PENDING:
                    return found
                break
        why = f"commit {self.query.tip[:10]} asks for something else; wait for that one"
        return CommitOutcome(CommitResult.SUPERSEDED, why) if key in self.named else None

    def _versions(self, address: ObjectAddress) -> Iterator[ObjectStatus]:
        contents = islice(self.earlier(address.path), MAX_COMMITS)
        return filter(None, map(ObjectStatus.decode, contents))

    def _is_ours(self, key: ObjectKey) -> bool:
        return key in self.named or self._before.get(key) != self.query.desired.objects[key]

    def _is_since(self, commit: str) -> bool:
        own, history = self.query.commit, self.query.states.history
        return bool(commit) and (commit == own or history.descends(commit, own))

    def _address(self, key: ObjectKey) -> ObjectAddress:
        """Only the cluster knows which kinds have no namespace."""
        without = ObjectAddress(self.cluster, key._replace(namespace=""))
        return without if self.snapshot.read(without.path) else ObjectAddress(self.cluster, key)

    @cached_property
    def _before(self) -> dict[ObjectKey, str]:
        states = self.query.states
        commit = states.history.resolve(self.query.commit)
        return states.at(commit.parents[0]).objects if commit and commit.parents else {}

    @cached_property
    def _are_reported(self) -> bool:
        return any(each.cluster == self.cluster for each in self.snapshot.plain_objects())


def _outcome(status: ObjectStatus) -> CommitOutcome:
    if status.phase == Phase.FAILED:
        return CommitOutcome(CommitResult.FAILED, status.message)
    if status.phase == Phase.DEGRADED:
        return CommitOutcome(CommitResult.DEGRADED, status.message)
    is_done = status.phase == Phase.HEALTHY or status.waiting
    return CommitOutcome(CommitResult.HEALTHY if is_done else CommitResult.PENDING, status.message)


def _doubt(message: str) -> CommitOutcome:
    return CommitOutcome(CommitResult.HEALTHY, message, doubtful=True)
