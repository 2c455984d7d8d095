"""The part of the status branch that a person asked to see."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from reconciler.core.objects import ServiceKey
from reconciler.rollout.progress import Phase
from reconciler.status.commits import Where
from reconciler.status.experiments import ExperimentAddress, ExperimentStatus
from reconciler.status.objects import ObjectAddress, ObjectStatus, is_named
from reconciler.status.record import Address, Status
from reconciler.status.snapshot import StatusSnapshot

COLUMNS = ("cluster", "service", "phase", "revision", "stable", "stage", "traffic")
OBJECT_COLUMNS = ("cluster", "kind", "object", "phase", "message")
AnyStatus = Status | ExperimentStatus | ObjectStatus
_WORST_FIRST = (
    Phase.FAILED,
    Phase.DEGRADED,
    Phase.INVALID,
    Phase.ROLLING_BACK,
    Phase.ROLLED_BACK,
    Phase.WAITING,
    Phase.PAUSED,
    Phase.PROGRESSING,
    Phase.HEALTHY,
)


@dataclass(frozen=True)
class Overview:
    snapshot: StatusSnapshot
    cluster: str | None
    key: ServiceKey | None

    def shows(self, where: Where) -> bool:
        is_asked = self.key in (None, _key_of(where))
        if self.key and isinstance(where, ObjectAddress):
            is_asked = is_named(where.key, self.key)
        return self.cluster in (None, where.cluster) and is_asked

    @cached_property
    def services(self) -> dict[Address, Status]:
        shown = filter(self.shows, self.snapshot.addresses())
        return {each: status for each in shown if (status := self.snapshot.status(each))}

    @cached_property
    def worst_first(self) -> list[tuple[Address, Status]]:
        return sorted(self.services.items(), key=lambda each: _WORST_FIRST.index(each[1].phase))

    @cached_property
    def experiments(self) -> dict[ExperimentAddress, ExperimentStatus]:
        shown = filter(self.shows, self.snapshot.experiments())
        return {each: status for each in shown if (status := self.snapshot.experiment(each))}

    @cached_property
    def objects(self) -> dict[ObjectAddress, ObjectStatus]:
        """Worst first."""
        shown = filter(self.shows, self.snapshot.plain_objects())
        found = [(each, status) for each in shown if (status := self.snapshot.plain_object(each))]
        return dict(sorted(found, key=lambda each: _WORST_FIRST.index(each[1].phase)))

    @cached_property
    def damaged(self) -> list[Where]:
        snapshot = self.snapshot
        every: list[Where] = [
            *snapshot.addresses(),
            *snapshot.experiments(),
            *snapshot.plain_objects(),
        ]
        sound = self.services.keys() | self.experiments.keys() | self.objects.keys()
        return [each for each in every if each not in sound and self.shows(each)]

    @property
    def is_empty(self) -> bool:
        return not (self.services or self.experiments or self.objects or self.damaged)

    @cached_property
    def problems(self) -> list[str]:
        damaged = (f"{each.path}: cannot be read" for each in self.damaged)
        return [*self.snapshot.problems(self.cluster), *damaged]

    def changes_since(self, snapshot: StatusSnapshot) -> Iterator[tuple[Where, AnyStatus | None]]:
        """None for what is gone."""
        for each in sorted(filter(self.shows, self.snapshot.changed_since(snapshot)), key=str):
            found = self.snapshot.record(each)
            if found or each.path not in self.snapshot.files:
                yield each, found


def cells(address: Address, status: Status) -> tuple[str, ...]:
    stage = f"{status.stage}/{status.stages}" if status.stages else "-"
    revisions = (status.revision or "-", status.stable_revision or "-")
    return (*map(str, address), status.phase, *revisions, stage, f"{status.traffic}%")


def object_cells(address: ObjectAddress, status: ObjectStatus) -> tuple[str, ...]:
    name = str(_key_of(address)).removeprefix("/")
    return address.cluster, address.key.kind, name, status.phase, status.message


def as_json(where: Where, status: AnyStatus | None) -> dict[str, object]:
    fields = status.model_dump(mode="json") if status else {"phase": "Removed"}
    key = where.key if isinstance(where, ObjectAddress) else _key_of(where)
    return {"cluster": where.cluster, **key._asdict(), **fields}


def _key_of(where: Where) -> ServiceKey:
    return (
        where.service
        if isinstance(where, Address)
        else ServiceKey(where.key.namespace, where.key.name)
    )
