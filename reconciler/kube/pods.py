"""Reads a service's objects as counts of pods, and keeps of each pod only what that needs."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from reconciler.api.v1beta1.workload_share import share_of
from reconciler.core import labels
from reconciler.core.activation import ACTIVATOR, ON, STANDBY
from reconciler.core.objects import Manifest, dig
from reconciler.core.ownership import MANAGED_BY, revision_of, role_of, takes_requests
from reconciler.core.text import one_line
from reconciler.draining import marks
from reconciler.kube.groups import gaps_in, membership
from reconciler.kube.starts import start_of, starts_in
from reconciler.rollout.observed import Pods
from reconciler.rollout.ratio import Ratio
from reconciler.spec.resolved import containers
from reconciler.workloads import IN_PLACE, WORKLOADS, is_replica, is_workload
from reconciler.workloads.in_place import TEMPLATE_HASH

_WORKLOAD = "workload"  # in place of its kind
_STUCK_AFTER = 30  # seconds past the end of a pod's grace period
_LONGEST_VERDICT = 1500  # of the scheduler or a quota, whose every reason is read
_ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


def pods_in(live: Iterable[Manifest]) -> list[Manifest]:
    """Those of a workload, unless they have finished."""
    return [each for each in live if each["kind"] == "Pod" and each["summary"]["counts"]]


def is_terminating(pod: Manifest) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def trim_pod(pod: Manifest) -> Manifest:
    conditions = {each["type"]: each for each in dig(pod, "status", "conditions", default=[])}
    ready = dig(conditions, "Ready", "status") == "True"
    unschedulable = dig(conditions, "PodScheduled", "reason") == "Unschedulable"
    ready_at = seconds_of(dig(conditions, "Ready", "lastTransitionTime"))
    summary = {
        "counts": is_replica(pod),
        "ready": ready,
        "ready_at": max(ready_at, marks.time_of(pod, labels.RESTORED) or 0),
        "made_at": seconds_of(pod["metadata"].get("creationTimestamp")),
        "labelled": marks.is_labelled(pod),
        "node": dig(pod, "spec", "nodeName") or _only_node(pod),
        "unschedulable": unschedulable,
        "address": dig(pod, "status", "podIP", default=""),
        "ports": {
            port["name"]: port["containerPort"]
            for container in containers(pod)
            for port in container.get("ports", [])
            if "name" in port
        },
        "trouble": "" if ready else _trouble(pod, conditions),
    }
    if not ready and (start := start_of(pod)):
        summary["start"] = start
    if template_hash := dig(pod, "metadata", "labels", TEMPLATE_HASH):
        summary["template_hash"] = template_hash
    if group := membership(pod):
        summary["group"] = group
    if marks.is_withdrawn(pod):
        summary["withdrawn_at"] = marks.time_of(pod, labels.WITHDRAWN) or 0
        summary["drained_at"] = marks.time_of(pod, labels.DRAINED)
    if is_terminating(pod):
        grace = pod["metadata"].get("deletionGracePeriodSeconds", 0)
        summary["deleted_at"] = seconds_of(pod["metadata"]["deletionTimestamp"]) - grace
    if restart := dig(pod, "metadata", "annotations", labels.KUBECTL_RESTART):
        summary["restart"] = restart
    return _identity(pod) | {"summary": summary}


def trim_endpoints(endpoint_slice: Manifest) -> Manifest:
    ready = [
        dig(each, "targetRef", "uid")
        for each in endpoint_slice.get("endpoints") or []
        if dig(each, "conditions", "ready")
    ]
    named = dig(endpoint_slice, "metadata", "labels", default={})
    return _identity(endpoint_slice) | {
        "ready": ready,
        "service": named.get("kubernetes.io/service-name", ""),
        "activator": named.get(ACTIVATOR) not in (None, ON, STANDBY),  # those are its Service's
        "ours": MANAGED_BY.items() <= named.items(),
    }


def count_pods(live: Iterable[Manifest], now: float) -> dict[str, Pods]:
    by_revision: dict[str, dict[str, list[Manifest]]] = defaultdict(lambda: defaultdict(list))
    for manifest in live:
        counts = manifest["kind"] != "Pod" or manifest["summary"]["counts"]
        if counts and (revision := revision_of(manifest)):
            by_revision[revision][_WORKLOAD if is_workload(manifest) else manifest["kind"]].append(
                manifest
            )
    in_place = any(x["kind"] in IN_PLACE for each in by_revision.values() for x in each[_WORKLOAD])
    return {
        revision: _pods(kinds, now, in_place=True) if in_place else _of_revision(kinds, now)
        for revision, kinds in sorted(by_revision.items())
        if kinds[_WORKLOAD] or kinds["Pod"]
    }


def _of_revision(kinds: dict[str, list[Manifest]], now: float) -> Pods:
    """With roles, in the replicas that its workloads were last sized for."""
    if not (names := set(map(role_of, (*kinds[_WORKLOAD], *kinds["Pod"]))) - {""}):
        return _pods(kinds, now)
    roles = {name: _pods(_of_role(kinds, name), now) for name in sorted(names)}
    if share := share_of(kinds[_WORKLOAD]):
        ratio = Ratio(dict.fromkeys(roles, 0) | share.counts, share.of, share.rounds_up)
        return ratio.folded(roles, share.replicas)
    return Ratio(dict.fromkeys(roles, 1), 1).folded(roles, min(x.wanted for x in roles.values()))


def _of_role(kinds: dict[str, list[Manifest]], role: str) -> dict[str, list[Manifest]]:
    """Routers read the revision's own Service for a role that serves, and not the role's."""
    own = {kind: [x for x in found if role_of(x) == role] for kind, found in kinds.items()}
    if any(map(takes_requests, own["Pod"])) and not all(map(role_of, kinds["Service"])):
        for kind in ("Service", "EndpointSlice"):
            own[kind] = [each for each in kinds[kind] if not role_of(each)]
    return defaultdict(list, own)


def _pods(kinds: dict[str, list[Manifest]], now: float, *, in_place: bool = False) -> Pods:
    workload = next(iter(kinds[_WORKLOAD]), {})
    active = [pod for pod in kinds["Pod"] if not is_terminating(pod)]
    live = [pod for pod in active if "withdrawn_at" not in pod["summary"]]
    wanted = marks.wanted_of(workload)
    draining = dig(workload, "spec", "replicas", default=0) - wanted
    if in_place:  # no object says how many pods one revision should have
        wanted, draining = len(live), len(active) - len(live)
    ending = filter(is_terminating, kinds["Pod"])
    grace_ends = [seconds_of(pod["metadata"]["deletionTimestamp"]) for pod in ending]
    made_at = {x["metadata"]["uid"]: x["summary"]["made_at"] for x in live if x["summary"]["ready"]}
    ready = made_at.keys()
    endpoints = {uid for each in kinds["EndpointSlice"] for uid in each["ready"]}
    is_proxied = any(each["activator"] and each["ready"] for each in kinds["EndpointSlice"])
    failure = WORKLOADS[workload["kind"]].creation_failure(workload) if workload else None
    refusal = _words(failure, _LONGEST_VERDICT) if failure else ""
    troubles = sorted(filter(None, (pod["summary"]["trouble"] for pod in live)))
    return Pods(
        wanted=wanted,
        live=max(len(live), len(active) - draining),
        ready=len(ready),
        listed=len(ready & endpoints if kinds["Service"] and not is_proxied else ready),
        terminating=len(grace_ends),
        stuck=sum(now > end + _STUCK_AFTER for end in grace_ends),
        refused=bool(refusal),
        unschedulable=any(pod["summary"]["unschedulable"] for pod in live),
        trouble=refusal or next(iter(troubles), ""),
        draining=draining,
        placed_in_part=any(pod["summary"].get("placed_in_part") for pod in live),
        unplaced=sum(x["summary"]["unschedulable"] or not x["summary"]["node"] for x in live),
        gaps=gaps_in(pod for pod in live if pod["summary"]["ready"]),
        starts=starts_in((pod["summary"] for pod in live), now),
        newest=max(made_at.values(), default=0),
    )


def _only_node(pod: Manifest) -> str:
    """A DaemonSet's pod names its node in its affinity, until it is scheduled."""
    affinity = dig(pod, "spec", "affinity", "nodeAffinity")
    terms = dig(affinity, "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
    fields = (each for term in terms or [] for each in term.get("matchFields", []))
    return next((each["values"][0] for each in fields if each["operator"] == "In"), "")


def seconds_of(timestamp: str | None) -> float:
    return datetime.fromisoformat(timestamp).timestamp() if timestamp else 0


def _trouble(pod: Manifest, conditions: dict[str, Manifest]) -> str:
    if dig(conditions, "PodScheduled", "status") == "False":
        return _words(conditions["PodScheduled"], _LONGEST_VERDICT)
    statuses = [
        *dig(pod, "status", "initContainerStatuses", default=[]),
        *dig(pod, "status", "containerStatuses", default=[]),
    ]
    for status in statuses:
        waiting = dig(status, "state", "waiting")
        ended = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
        # A termination message is the application's own text, and may hold anything.
        exit_ = ended and f"last exit {ended.get('exitCode')} {ended.get('reason', '')}".strip()
        if waiting and waiting.get("reason") not in _ORDINARY_WAITS:
            return _words(waiting) + (f" ({exit_})" if exit_ else "")
        if ended and ended.get("exitCode") and not status.get("ready"):
            return f"container {status['name']} is not ready ({exit_})"
    return ""


def _words(state: Manifest, longest: int = 400) -> str:
    return one_line(": ".join(filter(None, [state.get("reason"), state.get("message")])), longest)


def _identity(manifest: Manifest) -> Manifest:
    metadata = manifest["metadata"]
    kept = ("name", "namespace", "uid", "resourceVersion", "deletionTimestamp")
    ours = (labels.OWNER, labels.SERVICE, labels.REVISION, labels.ROLE, labels.SERVES)
    return {
        "apiVersion": manifest["apiVersion"],
        "kind": manifest["kind"],
        "metadata": {key: metadata[key] for key in kept if key in metadata}
        | {"labels": {k: v for k, v in metadata.get("labels", {}).items() if k in ours}},
    }
