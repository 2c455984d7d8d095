"""Writes that concern single pods: their labels, and the endpoints that we keep for them."""

from contextlib import suppress
from typing import NamedTuple

from reconciler.controller.informers.cluster import Cluster
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, marked
from reconciler.core.ownership import revision_of, takes_requests
from reconciler.draining.marks import Edit
from reconciler.kube import clock
from reconciler.kube.errors import Conflict
from reconciler.kube.pods import is_terminating, pods_in
from reconciler.render.endpoints import Endpoint, endpoint_slices
from reconciler.render.layout import Layout
from reconciler.spec.resolved import Service


class PodWrites(NamedTuple):
    edits: list[tuple[str, Edit]]  # by the pod's name, and in this order
    slices: list[Manifest]
    deletions: list[Manifest]  # so that a workload which runs in place makes them again


async def edit_pod(cluster: Cluster, key: ServiceKey, name: str, edit: Edit) -> None:
    """The cache has only a summary of it."""
    pod = await cluster.read("v1", "Pod", key.namespace, name)
    if pod:
        await cluster.applier.edit(pod, edit(pod, clock.now()), cache=cluster.pods)


def slices_for(
    service: Service, layout: Layout, live: list[Manifest], *, is_routed: bool
) -> list[Manifest]:
    with_slices = {uid for each in _own_slices(live) for uid in each["ready"]}
    pods = [
        Endpoint(
            pod["metadata"]["name"],
            uid := pod["metadata"]["uid"],
            revision_of(pod),
            summary["address"],
            summary["node"],
            summary["ports"],
            terminating=is_terminating(pod),
            has_slice=uid in with_slices,
        )
        for pod in pods_in(live)
        if (summary := pod["summary"])["ready"]
        and "withdrawn_at" not in summary
        and takes_requests(pod)
    ]
    return list(endpoint_slices(service, layout, pods, is_routed=is_routed))


async def add_slices(cluster: Cluster, wanted: list[Manifest]) -> None:
    """A slice is named after its content, so none is ever changed."""
    for each in wanted:
        if not cluster.pods.get(ObjectKey.of(each)):
            resource = await cluster.api.resource(each["apiVersion"], each["kind"])
            owned = marked(each, {labels.OWNER: cluster.owner}, {})
            with suppress(Conflict):
                cluster.pods.remember(await cluster.api.create(resource, owned))


async def prune_slices(cluster: Cluster, key: ServiceKey, wanted: list[Manifest]) -> None:
    for each in _own_slices(cluster.pods.group(key)):
        if ObjectKey.of(each) not in map(ObjectKey.of, wanted):
            resource = await cluster.api.resource(each["apiVersion"], each["kind"])
            await cluster.api.delete(resource, each)
            cluster.pods.forget(each)


def _own_slices(live: list[Manifest]) -> list[Manifest]:
    return [each for each in live if each["kind"] == "EndpointSlice" and each["ours"]]
