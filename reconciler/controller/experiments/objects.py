"""Reads and writes an experiment's ReplicaSets and Services, and never anything else."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from reconciler.controller.informers.cluster import Cluster
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.core.ownership import service_of
from reconciler.core.text import one_line
from reconciler.experiment import manifests
from reconciler.experiment.analyses import rfc3339
from reconciler.experiment.naming import SCALE_DOWN_DEADLINE
from reconciler.experiment.state import ExperimentState, ReplicaCounts
from reconciler.experiment.templates import DesiredTemplate, ObservedTemplate, deadline_of
from reconciler.kube.errors import InTheWay, Refused
from reconciler.kube.pods import trim_pod
from reconciler.kube.starts import starts_in
from reconciler.rollout.starts import Start
from reconciler.spec.experiment import RUN_KIND, Experiment, Variant
from reconciler.workloads.base import is_replica_failure


def children(cluster: Cluster, key: ObjectKey) -> list[Manifest]:
    return [each for each in cluster.owned.group(key) if each["kind"] != RUN_KIND]


class Objects:
    """Those of one run, which belong to the ExperimentRun with this `uid`."""

    def __init__(self, cluster: Cluster, experiment: Experiment, uid: str) -> None:
        self._cluster, self._experiment, self._uid = cluster, experiment, uid

    async def sweep(self) -> None:
        """Deletes what earlier runs have left."""
        for child in children(self._cluster, self._experiment.key):
            if self._template_of(child) is None:
                await self._cluster.applier.delete(child)

    async def observe(self, state: ExperimentState, now: float) -> dict[str, ObservedTemplate]:
        seen = {each.name: self._seen(each) for each in self._experiment.templates}
        for each in self._experiment.templates:
            deadline = deadline_of(self._experiment, state.templates.get(each.name))
            if deadline is not None and now > deadline:
                trouble, starts = await self._why_unready(each, now)
                seen[each.name] = replace(
                    seen[each.name],
                    trouble=self._why_service_must_wait(state, each) or trouble,
                    allowances={start.container: start.allowance for start in starts},
                )
        return seen

    async def write(
        self,
        state: ExperimentState,
        wanted: Mapping[str, DesiredTemplate],
        seen: Mapping[str, ObservedTemplate],
    ) -> dict[str, ObservedTemplate]:
        """Returns `seen`, with whatever stood in the way."""
        after = dict(seen)
        for each in self._experiment.templates:
            try:
                if not await self._write(state, each, wanted.get(each.name)):
                    after[each.name] = replace(seen[each.name], name_is_taken=True)
            except Refused as error:
                if state.phase.is_final:
                    raise  # its outcome stands, and the clean-up is tried again
                run = self._cluster.owned.get(self._experiment.key)
                if error.may_be_lifted and run and service_of(run):
                    raise  # an Error would roll its service back
                after[each.name] = replace(seen[each.name], refusal=one_line(str(error), 500))
        return after

    def _template_of(self, child: Manifest) -> str | None:
        return manifests.template_of(child, self._experiment, self._uid)

    def _live(self, kind: str, variant: Variant) -> Manifest | None:
        found = (x for x in children(self._cluster, self._experiment.key) if x["kind"] == kind)
        return next((each for each in found if self._template_of(each) == variant.name), None)

    def _seen(self, variant: Variant) -> ObservedTemplate:
        live = self._live("ReplicaSet", variant)
        status = dig(live, "status", default={})
        failures = (
            one_line(each.get("message") or each.get("reason", ""), 400)
            for each in filter(is_replica_failure, status.get("conditions", []))
        )
        counts = (status.get(x, 0) for x in ("replicas", "readyReplicas", "availableReplicas"))
        return ObservedTemplate(
            size=dig(live, "spec", "replicas"),
            counts=ReplicaCounts(*counts),
            scale_down_at=_scale_down_at(live),
            lacks_service=bool(variant.ports) and not self._live("Service", variant),
            replica_failure=next(failures, ""),
        )

    def _why_service_must_wait(self, state: ExperimentState, variant: Variant) -> str:
        """Another experiment gives the name up when it ends, or has been renamed."""
        name = manifests.service_name(self._experiment, state, variant)
        key = ObjectKey("", "Service", self._experiment.namespace, name)
        live = self._cluster.owned.get(key) if variant.ports else None
        holder = manifests.experiment_of(live) if live else None
        return "" if holder in (None, self._experiment.key) else f"{key} still belongs to {holder}"

    async def _why_unready(self, variant: Variant, now: float) -> tuple[str, tuple[Start, ...]]:
        selector = manifests.marks(self._experiment, variant)
        pods = await self._cluster.pods_with(self._experiment.namespace, selector)
        summaries = [trim_pod(each)["summary"] for each in pods]
        starts = starts_in(summaries, now)
        causes = [*sorted(x["trouble"] for x in summaries)[-1:], *(x.overrun for x in starts)]
        return next(filter(None, causes), ""), starts

    async def _write(
        self, state: ExperimentState, variant: Variant, wanted: DesiredTemplate | None
    ) -> bool:
        """False if the ReplicaSet's name is taken."""
        applier, whose = self._cluster.applier, (self._experiment, state, variant, self._uid)
        if wanted and (live := self._live("ReplicaSet", variant)):
            await applier.edit(live, _resized(live, wanted))
        elif wanted:
            try:
                await self._apply(manifests.replica_set(*whose), variant)
            except InTheWay:
                return False
        if wanted and wanted.has_service and variant.ports:
            if not self._why_service_must_wait(state, variant):
                await self._apply(manifests.service(*whose), variant)
        elif service := self._live("Service", variant):
            await applier.delete(service)
        return True

    async def _apply(self, manifest: Manifest, variant: Variant) -> None:
        """The applier tells owners apart, but would overwrite another object of our own."""
        key = ObjectKey.of(manifest)
        if (live := self._cluster.owned.get(key)) and self._template_of(live) != variant.name:
            raise _TakenByOurs(key)
        await self._cluster.applier.apply(manifest)


class _TakenByOurs(InTheWay):
    def __init__(self, target: ObjectKey) -> None:
        super().__init__(target, None)
        self.args = (f"{target} already exists and is not this template's, so it is left alone",)


def _scale_down_at(replica_set: Manifest | None) -> float | None:
    with suppress(ValueError):
        text = dig(replica_set, "metadata", "annotations", SCALE_DOWN_DEADLINE, default="")
        return datetime.fromisoformat(text).timestamp()
    return None


def _resized(live: Manifest, wanted: DesiredTemplate) -> Manifest:
    annotations = dict(live["metadata"]["annotations"])
    annotations.pop(SCALE_DOWN_DEADLINE, None)
    if wanted.scale_down_at is not None:
        annotations[SCALE_DOWN_DEADLINE] = rfc3339(math.ceil(wanted.scale_down_at))
    return live | {
        "metadata": live["metadata"] | {"annotations": annotations},
        "spec": live["spec"] | {"replicas": wanted.size},
    }
