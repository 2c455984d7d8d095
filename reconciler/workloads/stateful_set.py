"""StatefulSets. Pods keep their names and volumes, and are replaced from the highest ordinal down.

A stage is a partition: pods from it upwards run the template, and those below come back as they
were if they are evicted. A partition cannot say more than that. So during a rollback, or when a
failing pod is replaced out of turn, the strategy is `OnDelete` and we delete each pod ourselves.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from reconciler.core.objects import Manifest, dig, mappings
from reconciler.core.quantity import parse_quantity
from reconciler.workloads.base import Faults
from reconciler.workloads.in_place import (
    InPlaceKind,
    Instance,
    Node,
    Target,
    Update,
    is_observed,
    template_revision,
)

_RETENTION = "persistentVolumeClaimRetentionPolicy"


class StatefulSetKind(InPlaceKind):
    kind, pod_owner, template_file = "StatefulSet", "StatefulSet", "statefulset.yaml"
    is_stateful = True

    def is_updating(self, workload: Manifest) -> bool:
        updated = dig(workload, "status", "updatedReplicas", default=0)
        return bool(updated != self.pod_count(workload))

    def instances(
        self,
        workload: Manifest,
        size: int,
        pods: Sequence[tuple[Instance, str]],
        nodes: Mapping[str, Node],
        awaited: Collection[str],
    ) -> list[Instance]:
        name, start = workload["metadata"]["name"], _start(workload)
        found = {index: Instance(f"{name}-{start + index}") for index in range(size)}
        newest = dig(workload, "status", "updateRevision") if is_observed(workload) else None
        for pod, _ in pods:
            index = _index(workload, pod.pod)
            is_edited = pod.revision == template_revision(workload) and pod.template_hash != newest
            outdated = bool(newest and is_edited)
            found[index] = replace(pod, name=pod.pod, surplus=index >= size, outdated=outdated)
        return [found[index] for index in sorted(found, reverse=True)]

    def update(
        self, workload: Manifest | None, instances: Sequence[Instance], target: Target
    ) -> Update:
        if not workload:
            return Update(target.revision, target.size)
        kept = (x for x in instances if not (x.name in target.released and x.surplus))
        highest = max((_index(workload, x.name) for x in kept if not x.terminating), default=-1)
        replicas = max(target.size, min(highest + 1, workload["spec"]["replicas"]))
        added = (x for x in instances if _index(workload, x.name) >= workload["spec"]["replicas"])
        if (
            target.is_replacing
            and target.candidate
            and any(x.name not in target.released for x in added)
        ):
            replicas = min(replicas, workload["spec"]["replicas"])  # they would get the candidate
        members = [x for x in instances if _index(workload, x.name) < replicas]
        for revision in filter(None, [target.candidate, target.revision]):
            if revision == template_revision(workload) and not is_observed(workload):
                return Update(revision, workload["spec"]["replicas"], _partition_of(workload))
            if (partition := _partition(workload, members, revision, target)) is not None:
                return Update(revision, replicas, partition)
        is_replaced = target.candidate and all(x.revision == target.candidate for x in members)
        return Update(target.candidate if is_replaced else target.revision, replicas)

    def claim_names(self, written: Manifest) -> list[object]:
        return [dig(each, "metadata", "name") for each in _claims(written)]

    def immutable_fields(self, workload: Manifest) -> dict[str, Any]:
        spec = workload["spec"]
        return super().immutable_fields(workload) | {
            "serviceName": spec.get("serviceName") or "",
            "podManagementPolicy": spec.get("podManagementPolicy") or "OrderedReady",
            "volumeClaimTemplates": list(map(_spelt_out, _claims(workload))),
            "ordinals": _start(workload),  # Kubernetes would take it, and stop pods at once
        }

    def faults(self, written: Manifest) -> Faults:
        yield from super().faults(written)
        for event in ("whenDeleted", "whenScaled"):
            if dig(written, "spec", _RETENTION, event) not in (None, "Retain"):
                advice = "a commit, a revert or a resize could then delete data; make it Retain"
                yield ("spec", _RETENTION, event), advice
        at = ("spec", "updateStrategy", "rollingUpdate", "partition")
        if dig(written, *at) not in (None, 0, "0"):
            yield at, "holds pods back, and a rollout would replace them; use a stage's approval"
        if not isinstance(dig(written, "spec", "ordinals", "start", default=0), int):
            yield ("spec", "ordinals", "start"), "must be a whole number"


def _partition(
    workload: Manifest, members: Sequence[Instance], revision: str, target: Target
) -> int | None:
    """With the template of `revision`, if a partition leaves every other pod as it is."""
    status, has_template = workload.get("status", {}), revision == template_revision(workload)
    before = _partition_of(workload)

    def is_above(member: Instance) -> bool:
        if member.name in target.released:
            return revision == target.revision
        if member.pod:
            return has_template and member.template_hash == status.get("updateRevision")
        index = _index(workload, member.name)
        return (
            has_template and before is not None and before <= index < workload["spec"]["replicas"]
        )

    above = list(takewhile(is_above, members))
    below = members[len(above) :]
    # Kubernetes makes the pods below it from its `currentRevision`, which must be our stable one.
    made_from = {(x.revision, x.template_hash) for x in below if x.pod}
    if below and made_from != {(target.stable, status.get("currentRevision"))}:
        return None
    if any(each.name in target.released for each in below):
        return None
    return _index(workload, below[0].name) + 1 if below else 0


def _partition_of(workload: Manifest) -> int | None:
    strategy = dig(workload, "spec", "updateStrategy")
    is_manual = dig(strategy, "type") == "OnDelete"
    return None if is_manual else dig(strategy, "rollingUpdate", "partition", default=0)


def _start(workload: Manifest) -> int:
    return int(dig(workload, "spec", "ordinals", "start", default=0))


def _index(workload: Manifest, pod: str) -> int:
    return int(pod.rpartition("-")[2]) - _start(workload)


def _claims(workload: Manifest) -> list[Manifest]:
    return mappings(dig(workload, "spec", "volumeClaimTemplates"))


def _spelt_out(claim: Manifest) -> Manifest:
    metadata = {x: dig(claim, "metadata", x) or None for x in ("name", "labels", "annotations")}
    written = spec if isinstance(spec := claim.get("spec"), dict) else {}
    given = {name: value for name, value in written.items() if value not in (None, [], {})}
    amounts = {
        bound: parse_quantity(dig(written, "resources", bound, "storage", default=0))
        for bound in ("requests", "limits")
    }
    return {"volumeMode": "Filesystem"} | given | {"resources": amounts, "metadata": metadata}
