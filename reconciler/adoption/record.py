"""What marks a workload as adopted. These marks are a stored format."""

from collections.abc import Iterable

from pydantic import ConfigDict

from reconciler.core import labels
from reconciler.core.objects import Manifest, dig, digest, marked
from reconciler.kube import last_applied as applied
from reconciler.spec.schema import Model
from reconciler.workloads import is_workload, template_of
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET, hashed_with_group, is_group


class Adoption(Model):
    model_config = ConfigDict(validate_by_name=True, extra="ignore")

    kind: str
    name: str
    uid: str
    revision: str
    template: str  # its hash, by which an edit is noticed
    differs_at: str = ""  # from the revision that Git had at the time

    @staticmethod
    def of(workload: Manifest, wanted: str, differs_at: str) -> "Adoption":
        """It is the revision `wanted`, unless it differs."""
        template = digest_of_pods(workload)
        return Adoption(
            kind=workload["kind"],
            name=workload["metadata"]["name"],
            uid=workload["metadata"]["uid"],
            revision=template if differs_at else wanted,
            template=template,
            differs_at=differs_at,
        )


def digest_of_pods(workload: Manifest) -> str:
    settings = LEADER_WORKER_SET.settings(workload) if is_group(workload) else None
    return digest(hashed_with_group(template_of(workload), settings))


def adopted_among(ours: Iterable[Manifest]) -> tuple[Manifest, Adoption] | None:
    for live in ours:
        if is_workload(live) and (text := annotation(live, labels.ADOPTED)):
            return live, Adoption.model_validate_json(text)
    return None


def claimed(workload: Manifest, adoption: Adoption, owner: str, service: str) -> Manifest:
    return marked(
        workload,
        {labels.OWNER: owner, labels.SERVICE: service, labels.REVISION: adoption.revision},
        {
            labels.APPLIED: applied.encode({}),
            labels.ADOPTED: adoption.model_dump_json(exclude_defaults=True),
            labels.SHRINKING_TO: None,
        },
    )


def released(live: Manifest) -> Manifest:
    ours = (labels.APPLIED, labels.ADOPTED, labels.SHRINKING_TO, labels.CANDIDATE)
    free = marked(live, {labels.OWNER: None}, dict.fromkeys(ours))
    # With our labels, a ReplicaSet would be taken and emptied by a later Deployment of ours.
    return made_plain(free) if annotation(live, labels.ADOPTED) else free


def made_plain(live: Manifest) -> Manifest:
    """It keeps its owner, but is no longer part of a service."""
    ours = (labels.ADOPTED, labels.SHRINKING_TO, labels.CANDIDATE)
    return marked(live, {labels.SERVICE: None, labels.REVISION: None}, dict.fromkeys(ours))


def is_free_for(workload: Manifest, owner: str, service: str) -> bool:
    holder = label(workload, labels.OWNER)
    return not holder or (holder == owner and label(workload, labels.SERVICE) in ("", service))


def annotation(live: Manifest, name: str) -> str:
    return str(dig(live, "metadata", "annotations", name, default=""))


def label(live: Manifest, name: str) -> str:
    return str(dig(live, "metadata", "labels", name, default=""))
