"""What the pods of a LeaderWorkerSet do not tell: that the set is gone, or why some are missing."""

from dataclasses import replace

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pods.refusals import creation_refusal
from reconciler.core.objects import Manifest
from reconciler.core.ownership import revision_of
from reconciler.kube.pods import is_terminating, pods_in
from reconciler.rollout.observed import Pods
from reconciler.workloads.leader_worker_set import is_group


async def of_groups(
    cluster: Cluster, live: list[Manifest], pods: dict[str, Pods]
) -> dict[str, Pods]:
    """Those of `pods` that are groups, with that added."""
    sets = {revision_of(each): each for each in live if is_group(each)}
    groups = [x for x in pods_in(live) if "group" in x["summary"] and not is_terminating(x)]
    found = {}
    for revision in {*sets, *map(revision_of, groups)}:
        own = [x["summary"]["group"] for x in groups if revision_of(x) == revision]
        counts = found[revision] = pods[revision]
        if revision not in sets:  # as after `--cascade=orphan`: it is made again at their size
            found[revision] = replace(counts, wanted=max(each["ordinal"] for each in own) + 1)
            continue
        namespace = sets[revision]["metadata"]["namespace"]
        short = _short_of_pods(sets[revision], own, counts.wanted)
        if short and (why := await creation_refusal(cluster, namespace, "name", short)):
            found[revision] = replace(counts, refused=True, trouble=why)
    return found


def _short_of_pods(workload: Manifest, groups: list[Manifest], wanted: int) -> str:
    """The name of a StatefulSet that lacks a pod: the leaders', or else that of some workers."""
    if len(groups) < wanted:
        return str(workload["metadata"]["name"])
    return next((x["leader"] for x in groups if x["led"] and x["pods"] < x["size"]), "")
