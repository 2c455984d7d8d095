"""The annotation `reconciler.dev/share`, on each workload of a revision that is kept in a ratio."""

from pydantic import Field, ValidationError

from reconciler.api.codec import Stored
from reconciler.core import labels
from reconciler.core.objects import Manifest, dig
from reconciler.core.ownership import role_of


class WorkloadShare(Stored):
    """Our last resize, in replicas. Rounding hides that in the workloads' own sizes."""

    replicas: int = Field(ge=0)
    of: int = Field(ge=0)
    counts: dict[str, int] = Field(min_length=1)
    rounds_up: bool = False
    capped: bool = False  # it has fewer pods than that, until the budget has room for them

    @property
    def annotation(self) -> dict[str, str]:
        return {labels.SHARE: self.model_dump_json()}


def share_of(workloads: list[Manifest]) -> WorkloadShare | None:
    """A revision's workloads are written in the order of their roles, so the first has the last
    word where a kill or a refusal has left them apart."""
    for each in sorted(workloads, key=role_of):
        if text := dig(each, "metadata", "annotations", labels.SHARE):
            try:
                return WorkloadShare.model_validate_json(text, extra="ignore")
            except ValidationError:
                continue
    return None
