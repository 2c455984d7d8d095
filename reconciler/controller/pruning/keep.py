"""Why a service or an object that has left Git is to be left running."""

from reconciler.adoption import record
from reconciler.adoption.record import Adoption
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.service_rollout import read_state
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.core.ownership import is_applied
from reconciler.repository.repository import Repository
from reconciler.spec.prune_marks import keeping_mark, own_wish
from reconciler.workloads import IN_PLACE

_STILL_ADOPTED = "it still runs on what it adopted"


def why_it_stays(
    cluster: Cluster, repository: Repository, key: ServiceKey, rollout: Manifest | None
) -> str:
    """Empty if it does not. To undo an adoption deletes nothing."""
    if _asked_to_stay(cluster, key, rollout):
        return "it asks to stay"
    adopted = running_adoption(cluster, key, rollout)
    for live in (each for each in cluster.owned.group(key) if each["kind"] in IN_PLACE):
        if repository.keeps_workload(ObjectKey.of(live)):
            return f"{ObjectKey.of(live)} is still in Git"
        if revision := record.annotation(live, labels.ADOPTED_AS):
            state = read_state(rollout)
            if not state or revision in state.revisions:
                return _STILL_ADOPTED
    return _STILL_ADOPTED if adopted else ""


def running_adoption(
    cluster: Cluster, key: ServiceKey, rollout: Manifest | None
) -> Adoption | None:
    """Either record will do: the ServiceRollout may be lost, and so may the workload's marks."""
    found = record.adopted_among(cluster.owned.group(key))
    state = read_state(rollout)
    adoption = found[1] if found else state.adopted if state else None
    return adoption if adoption and (not state or adoption.revision in state.revisions) else None


def is_marked_to_stay(live: Manifest) -> bool:
    """Such as a chart's Service, for the sake of its address."""
    return is_applied(live) and own_wish(live) is None and bool(keeping_mark(live))


def _asked_to_stay(cluster: Cluster, key: ServiceKey, rollout: Manifest | None) -> bool:
    if accepted := dig(rollout, "spec", "accepted", "service"):
        return accepted.get("prune") is False
    return any(record.annotation(x, labels.PRUNE) == "false" for x in cluster.owned.group(key))
