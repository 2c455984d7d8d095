"""LeaderWorkerSets. A service has one for each revision, and may adopt one that already runs.

A replica is a group: a leader and its workers. The set's controller runs the leaders in one
StatefulSet, and the workers of each in another, which belongs to that leader's pod.
"""

from typing import ClassVar, NamedTuple

from reconciler.core.names import suffixed
from reconciler.core.objects import Manifest, dig, mappings
from reconciler.core.ownership import controller_of
from reconciler.workloads.base import Faults, WorkloadKind

_PREFIX = "leaderworkerset.sigs.k8s.io"
SET_NAME, _SIZE, _LEADER = (f"{_PREFIX}/{name}" for name in ("name", "size", "leader-name"))
GROUP = "leaderWorkerTemplate"
WORKERS = "workers"  # the name of their template

# A worker is labelled with the name of its StatefulSet, which is the set's and its group's index,
# and with a hash of up to ten characters.
_LONGEST_NAME = 63 - len("-99999") - len("-0123456789")

# The labels and annotations of a set that say where and when its pods may run.
_PLACEMENT = (
    f"{_PREFIX}/exclusive-topology",
    f"{_PREFIX}/subgroup-exclusive-topology",
    f"{_PREFIX}/experimental-",
    "kueue.x-k8s.io/queue-name",
    "kueue.x-k8s.io/priority-class",
    "scheduling.volcano.sh/",
)
_MOST_PODS = 10_000
_SPEC = ("spec", GROUP)


class Member(NamedTuple):
    """A pod's place in a set."""

    leader: str  # the name of that pod
    size: int

    @property
    def ordinal(self) -> int:
        return int(self.leader.rpartition("-")[2])


def member(pod: Manifest) -> Member | None:
    metadata = pod["metadata"]
    if SET_NAME not in dig(metadata, "labels", default={}):
        return None
    notes = dig(metadata, "annotations", default={})
    leader, size = notes.get(_LEADER, metadata["name"]), notes.get(_SIZE, "")
    is_numbered = size.isdecimal() and leader.rpartition("-")[2].isdecimal()
    return Member(leader, int(size)) if is_numbered else None


def is_group(settings: Manifest | None) -> bool:
    """Of a workload, or of what a service keeps of one."""
    return settings is not None and settings["kind"] == LeaderWorkerSetKind.kind


def hashed_with_group(template: Manifest, settings: Manifest | None) -> Manifest:
    """Whatever a group is made of is part of its revision."""
    return {"leader": template, "group": settings} if is_group(settings) else template


def is_part_of_a_set(live: Manifest) -> bool:
    """Its controller copies a set's labels and annotations, ours too, to its StatefulSets."""
    owners = (f"{LeaderWorkerSetKind.kind} ", "Pod ")
    return live["kind"] == "StatefulSet" and controller_of(live).startswith(owners)


class LeaderWorkerSetKind(WorkloadKind):
    api_version, kind = "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"
    pod_owner, template_file = "StatefulSet", "leaderworkerset.yaml"
    surge_path = ("spec", "rolloutStrategy", "rollingUpdateConfiguration", "maxSurge")
    leader_labels: ClassVar = {f"{_PREFIX}/worker-index": "0"}

    def name(self, service: str, revision: str) -> str:
        """Its controller makes a headless Service of this name, so it is not that of ours."""
        return suffixed(service, f"{revision}-lws", _LONGEST_NAME)

    def owns(self, workload: Manifest, pod: Manifest) -> bool:
        return bool(dig(pod, "metadata", "labels", SET_NAME) == workload["metadata"]["name"])

    def is_updating(self, workload: Manifest) -> bool:
        status = workload.get("status", {})
        return bool(status.get("updatedReplicas", 0) != status.get("replicas", 0))

    def pod_count(self, workload: Manifest) -> int:
        return super().pod_count(workload) * self.size(workload)

    def added_labels(self, workload: Manifest) -> dict[str, str]:
        return {SET_NAME: workload["metadata"]["name"]}

    def ready_to_resize(self, workload: Manifest) -> Manifest:
        """With any surge, its controller may add groups of its own when it is only shrunk."""
        if dig(workload, *self.surge_path) in (None, 0):
            return workload
        pace = {"maxSurge": 0, "maxUnavailable": 1, "partition": 0}
        strategy = {"type": "RollingUpdate", "rollingUpdateConfiguration": pace}
        return workload | {"spec": workload["spec"] | {"rolloutStrategy": strategy}}

    def template_path(self, workload: Manifest) -> tuple[str, ...]:
        has_leader = dig(workload, *_SPEC, "leaderTemplate")
        return (*_SPEC, "leaderTemplate" if has_leader else "workerTemplate")

    def settings(self, written: Manifest) -> Manifest:
        """Without what only says the default, so that a running set gives the same as Git's."""
        spec = _without(written["spec"], "replicas", "rolloutStrategy")
        spec[GROUP] = _without(spec[GROUP], "leaderTemplate")
        metadata = {
            field: kept
            for field in ("labels", "annotations")
            if (kept := _placement(dig(written, "metadata", field)))
        }
        return {"kind": self.kind, "metadata": metadata, "spec": _without_defaults(spec)}

    def other_templates(self, settings: Manifest) -> dict[str, Manifest]:
        return {WORKERS: dig(settings, *_SPEC, "workerTemplate")}

    def with_workers(self, settings: Manifest, template: Manifest) -> Manifest:
        group = settings["spec"][GROUP] | {"workerTemplate": template}
        return settings | {"spec": settings["spec"] | {GROUP: group}}

    def size(self, settings: Manifest) -> int:
        """The pods of one group, its leader included."""
        return int(dig(settings, *_SPEC, "size", default=1))

    def faults(self, written: Manifest) -> Faults:
        size = dig(written, *_SPEC, "size", default=1)
        if type(size) is not int or not 1 <= size <= _MOST_PODS:
            yield (*_SPEC, "size"), f"must be a number from 1 to {_MOST_PODS}"
        if dig(written, "spec", "groupIdentity", default="Ordinal") != "Ordinal":
            reason = "must be Ordinal, or no one could tell which group a set removes next"
            yield ("spec", "groupIdentity"), reason
        if dig(written, *_SPEC, "volumeClaimTemplates"):
            reason = (
                "cannot be used, as each revision's set would start with empty claims and leave "
                "them behind; use an `ephemeral` volume, or a claim that all groups share"
            )
            yield (*_SPEC, "volumeClaimTemplates"), reason
        if dig(written, *self.surge_path[:-1], "partition"):
            reason = "would be ignored, since the policy's stages pace a rollout; remove it"
            yield (*self.surge_path[:-1], "partition"), reason

    def claim_names(self, written: Manifest) -> list[object]:
        claims = mappings(dig(written, *_SPEC, "volumeClaimTemplates"))
        return [dig(each, "metadata", "name") for each in claims]


LEADER_WORKER_SET = LeaderWorkerSetKind()

_DEFAULTS = {
    "startupPolicy": "LeaderCreated",
    "groupIdentity": "Ordinal",
    "groupReplacementPolicy": "PostTermination",
    "podTerminationPolicy": "Sequential",
    "subdomainPolicy": "Shared",
    "restartPolicy": "RecreateGroupOnPodRestart",
    "subGroupPolicyType": "LeaderWorker",
    "size": 1,
}


def _without_defaults(fields: Manifest) -> Manifest:
    below = {
        name: _without_defaults(value) or None
        for name, value in fields.items()
        if isinstance(value, dict) and name in (GROUP, "networkConfig", "subGroupPolicy")
    }
    return {k: v for k, v in (fields | below).items() if v not in (None, _DEFAULTS.get(k))}


def _without(fields: Manifest, *names: str) -> Manifest:
    return {name: value for name, value in fields.items() if name not in names}


def _placement(marks: object) -> dict[str, str]:
    found = marks.items() if isinstance(marks, dict) else ()
    return {name: str(text) for name, text in found if str(name).startswith(_PLACEMENT)}
