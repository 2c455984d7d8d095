"""What is observed of a LeaderWorkerSet's groups, beyond what any pods are counted for.

A crash makes a whole group again. Its new pods show nothing of why, and are no sign of progress.
"""

from dataclasses import replace

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pods.refusals import creation_refusal
from reconciler.core.objects import Manifest
from reconciler.core.ownership import revision_of
from reconciler.kube.pods import is_terminating, pods_in
from reconciler.rollout.observed import Pods
from reconciler.workloads.leader_worker_set import is_group


async def of_groups(
    cluster: Cluster, crashes: dict[str, str], live: list[Manifest], pods: dict[str, Pods]
) -> dict[str, Pods]:
    """Those of `pods` that are groups. `crashes` keeps each one's last, until it is well."""
    sets = {revision_of(each): each for each in live if is_group(each)}
    groups = [x for x in pods_in(live) if "group" in x["summary"] and not is_terminating(x)]
    found = {}
    for revision in {*sets, *map(revision_of, groups)}:
        own = [x["summary"]["group"] for x in groups if revision_of(x) == revision]
        counts = pods[revision]
        if not (workload := sets.get(revision)):  # as after `--cascade=orphan`: it is made again
            counts = replace(counts, wanted=max(each["ordinal"] for each in own) + 1)
        elif short := _short_of_pods(workload, own, counts.wanted):
            why = await creation_refusal(cluster, workload["metadata"]["namespace"], "name", short)
            counts = replace(counts, refused=bool(why), trouble=why or counts.trouble)
        crash = next(filter(None, (each["crash"] for each in own)), crashes.get(revision, ""))
        crashes[revision] = crash if counts.ready < counts.wanted else ""
        found[revision] = replace(
            counts,
            newest=counts.ready,  # so only more ready groups than ever restart the deadline
            trouble=counts.trouble or crashes[revision],
            awaited_pod=next(filter(None, (each["awaited"] for each in own)), ""),
        )
    for revision in crashes.keys() - found.keys():
        del crashes[revision]
    return found


def _short_of_pods(workload: Manifest, groups: list[Manifest], wanted: int) -> str:
    """The name of a StatefulSet that lacks a pod: the leaders', or else that of some workers."""
    if len(groups) < wanted:
        return str(workload["metadata"]["name"])
    return next((x["leader"] for x in groups if x["led"] and x["pods"] < x["size"]), "")
