"""Folds the pods of each group of a LeaderWorkerSet into one replica, before anything counts them.

The replica looks like its leader's pod, so the rest of the controller needs no notion of groups. It
is ready only when every pod of the group is, and it lasts until the last of them is gone.

A group that restarts keeps its index and its pods' names, so it never has two pods for one. It
therefore counts as one unready replica throughout, and as terminating only once it is not wanted.
"""

from collections import defaultdict
from collections.abc import Iterable

from reconciler.core.objects import Manifest, dig
from reconciler.core.ownership import revision_of
from reconciler.draining import marks
from reconciler.workloads import is_workload
from reconciler.workloads.leader_worker_set import is_part_of_a_set, member

_NOT_YET = "9999-01-01T00:00:00Z"  # for workers whose deletion has yet to follow their leader's


def membership(pod: Manifest) -> Manifest | None:
    """For the summary of a pod that is in a group."""
    if not (found := member(pod)):
        return None
    statuses = dig(pod, "status", "containerStatuses", default=[])
    return {
        "leader": found.leader,
        "size": found.size,
        "ordinal": found.ordinal,
        "admitted": marks.is_in_service(pod),
        "restarted": any(each.get("restartCount") for each in statuses),
    }


def folded(live: list[Manifest]) -> list[Manifest]:
    """`live` is one service's objects, with its pods trimmed."""
    groups: dict[str, list[Manifest]] = defaultdict(list)
    others = []
    for each in live:
        if each["kind"] == "Pod" and "group" in each["summary"]:
            groups[each["summary"]["group"]["leader"]].append(each)
        elif not is_part_of_a_set(each):
            others.append(each)
    if not groups:
        return others
    wanted = {revision_of(each): marks.wanted_of(each) for each in others if is_workload(each)}
    for pods in groups.values():
        size = wanted.get(revision_of(pods[0]), 0)
        running = [pod for pod in pods if pod["summary"]["counts"]]
        # Pods that have ended still keep a wanted group's names from being used.
        if running or pods[0]["summary"]["group"]["ordinal"] < size:
            others.append(_replica(running or pods, size))
    return others


def gaps_in(ready: Iterable[Manifest]) -> tuple[int, ...]:
    """The indexes beneath the highest of these groups that none of them has."""
    ordinals = {x["summary"]["group"]["ordinal"] for x in ready if "group" in x["summary"]}
    return tuple(index for index in range(max(ordinals, default=0)) if index not in ordinals)


def _replica(pods: list[Manifest], wanted: int) -> Manifest:
    pods = sorted(pods, key=_name)  # so its leader comes first, if it has one
    first, summaries = pods[0], [pod["summary"] for pod in pods]
    own, group = first["summary"], first["summary"]["group"]
    is_led = _name(first) == group["leader"] and own["counts"] and not _ends_at(first)
    # Workers that are older than their leader were those of the one before it.
    well = (x for x in pods if x["summary"]["ready"] and not _ends_at(x))
    is_whole = sum(x["summary"]["made_at"] >= own["made_at"] for x in well) >= group["size"]
    is_whole &= is_led
    summary = own | {
        "counts": True,
        "ready": is_whole and (group["admitted"] or "withdrawn_at" in own),
        "ready_at": max(each["ready_at"] for each in summaries),
        "node": own["node"] if all(each["node"] for each in summaries) else "",
        "placed_in_part": len({bool(each["node"]) for each in summaries}) > 1,
        "unschedulable": any(each["unschedulable"] for each in summaries),
        "trouble": next(filter(None, map(_trouble, pods)), ""),
    }
    crashed = (pod for pod in pods if pod["summary"]["group"]["restarted"])
    summary["group"] = group | {
        "whole": is_whole,
        "led": is_led,
        "pods": len(pods),
        "awaited": "" if is_whole else _awaited(pods),
        "crash": next(filter(None, map(_trouble, crashed)), ""),
    }
    if starts := [each["start"] for each in summaries if "start" in each]:
        summary["start"] = max(starts, key=lambda each: each.get("until", 0))
    metadata = first["metadata"] | {"name": group["leader"]}
    if not is_led:
        summary.pop("withdrawn_at", None)
        metadata.pop("deletionTimestamp", None)
        if group["ordinal"] >= wanted:
            metadata["deletionTimestamp"] = max(map(_ends_at, pods)) or _NOT_YET
            summary.setdefault("deleted_at", 0)
    return first | {"metadata": metadata, "summary": summary}


def _awaited(pods: list[Manifest]) -> str:
    """The name of the first pod of the group that is missing or unready."""
    group = pods[0]["summary"]["group"]
    names = (group["leader"], *(f"{group['leader']}-{x}" for x in range(1, group["size"])))
    well = {_name(pod) for pod in pods if pod["summary"]["ready"] and not _ends_at(pod)}
    return next((name for name in names if name not in well), "")


def _trouble(pod: Manifest) -> str:
    """Of the pods that end with a restart of their group, only the one that caused it has any."""
    summary = pod["summary"]
    is_its_own = summary["group"]["restarted"] or not _ends_at(pod)
    return f"{summary['trouble']} (pod {_name(pod)})" if summary["trouble"] and is_its_own else ""


def _name(pod: Manifest) -> str:
    return str(pod["metadata"]["name"])


def _ends_at(pod: Manifest) -> str:
    return str(pod["metadata"].get("deletionTimestamp", ""))
