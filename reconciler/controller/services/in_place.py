"""Carries out a step of `rollout/in_place/`.

    drain the chosen pods -> write the template and the partition -> wait until its controller
        has seen them -> delete the pods

A pod is deleted only when the one that takes its place is sure to be of the right revision.
"""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pods.instances import workload_of
from reconciler.controller.writes import Writes
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, dig, marked
from reconciler.core.ownership import revision_of
from reconciler.kube.pods import is_terminating, pods_in
from reconciler.render.layout import Layout
from reconciler.render.revision import Revision
from reconciler.render.workloads import workloads
from reconciler.rollout.in_place.target import target_of
from reconciler.rollout.observed import InPlace
from reconciler.rollout.progress import Progress
from reconciler.spec.resolved import Service
from reconciler.workloads import IN_PLACE
from reconciler.workloads.in_place import is_observed, template_revision


def leaving_pods(progress: Progress, workload: InPlace) -> set[str]:
    step = progress.replacement
    chosen = step.instances if step and step.started else ()
    return {x.pod for x in workload.instances if x.name in chosen and x.pod and not x.terminating}


def with_update(
    layout: Layout,
    service: Service,
    progress: Progress,
    workload: InPlace,
    live: list[Manifest],
    drained: frozenset[str],
) -> tuple[Layout, list[Manifest]]:
    """Also returns the pods that are to be deleted. A surplus one goes with the new size."""
    target = target_of(progress, workload, service.replicas, drained)
    before = next((x for x in live if ObjectKey.of(x) == service.workload_key), None)
    update = IN_PLACE[service.kind.kind].update(before, workload.instances, target)
    released = (x for x in workload.instances if x.name in target.released and not x.surplus)
    names = drained.intersection(each.pod for each in released)
    return replace(layout, update=update), [
        x for x in pods_in(live) if x["metadata"]["name"] in names
    ]


async def write_workload(
    writes: Writes,
    service: Service,
    progress: Progress,
    layout: Layout,
    deletions: list[Manifest],
    known: Mapping[str, Revision],
) -> list[Manifest]:
    """Returns the workload, which is never pruned while its service lasts."""
    cluster, (desired,) = writes.cluster, workloads(service, layout)
    live, revision = workload_of(cluster, service), template_revision(desired)
    is_held_back = writes.refusals and revision not in (layout.stable, template_revision(live))
    if is_held_back or not (live or progress.replacement):  # hooks and `after` come first
        return [desired]
    refusals = len(writes.refusals)
    if live and template_revision(live) != revision:
        with writes.noting_refusal(ObjectKey.of(live)):
            outgoing = known.get(template_revision(live))
            await cluster.applier.edit(live, with_template_of(desired, live, outgoing))
    await writes.apply([desired])
    if len(writes.refusals) == refusals and (live := workload_of(cluster, service)):
        for pod in deletions if is_in_force(desired, live) else ():
            with writes.noting_refusal("its pods"):
                await _delete_pod(cluster, pod)
    return [desired]


def is_in_force(desired: Manifest, live: Manifest) -> bool:
    """In all that decides the revision of the next pod. A webhook may overrule the rest."""

    def deciding(workload: Manifest) -> tuple[object, ...]:
        strategy = workload["spec"]["updateStrategy"]
        partition = dig(strategy, "rollingUpdate", "partition", default=0)
        return template_revision(workload), strategy.get("type", "RollingUpdate"), partition

    return is_observed(live) and deciding(live) == deciding(desired)


def with_template_of(desired: Manifest, live: Manifest, outgoing: Revision | None) -> Manifest:
    """Whole, since a merge would keep what the server filled in for the other revision, and the
    template's hash must be the same each time. Others' annotations, such as kubectl's, stay."""
    ours = dig(outgoing.template, "metadata", "annotations", default={}) if outgoing else None
    found = dig(live, "spec", "template", "metadata", "annotations", default={})
    theirs = {k: v for k, v in found.items() if ours is not None and k not in ours}
    template = desired["spec"]["template"]
    template = marked(template, {}, theirs | template["metadata"].get("annotations", {}))
    spec = {"template": template, "updateStrategy": desired["spec"]["updateStrategy"]}
    candidate = dig(desired, "metadata", "annotations", labels.CANDIDATE)
    edited = marked(live, {labels.REVISION: revision_of(desired)}, {labels.CANDIDATE: candidate})
    return edited | {"spec": live["spec"] | spec}


async def _delete_pod(cluster: Cluster, pod: Manifest) -> None:
    """Kubernetes may have been quicker, and the next pod has the same name."""
    seen = cluster.pods.get(ObjectKey.of(pod))
    if seen and seen["metadata"]["uid"] == pod["metadata"]["uid"] and not is_terminating(seen):
        if lingering := await cluster.api.delete(await cluster.api.resource("v1", "Pod"), seen):
            cluster.pods.remember(lingering)
        else:
            cluster.pods.forget(seen)


async def recorded_revisions(
    cluster: Cluster, service: Service, live: list[Manifest], known: Mapping[str, Revision]
) -> dict[str, Revision]:
    """If the ServiceRollout is lost mid-rollout, only Kubernetes has the other template."""
    if not (lost := set(map(revision_of, pods_in(live))) - known.keys()):
        return {}
    resource = await cluster.api.resource("apps/v1", "ControllerRevision")
    selector = f"{labels.SERVICE}={service.name},{labels.REVISION} in ({','.join(lost)})"
    records = await cluster.api.list(resource, service.namespace, selector)
    return {
        revision_of(each): Revision(
            {part: each["data"]["spec"]["template"][part] for part in ("metadata", "spec")},
            service.ports,
        )
        for each in sorted(records, key=lambda each: each["revision"])
    }
