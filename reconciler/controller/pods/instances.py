"""Observes a workload that is updated in place: which pod each ordinal or node has."""

from collections.abc import Collection
from dataclasses import replace

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pods.refusals import creation_refusal
from reconciler.core.objects import Manifest, dig
from reconciler.core.ownership import revision_of, service_of
from reconciler.kube.errors import Refused
from reconciler.kube.pods import is_terminating, pods_in, seconds_of
from reconciler.kube.starts import starts_in
from reconciler.rollout.observed import InPlace, Observed
from reconciler.rollout.progress import Progress
from reconciler.spec.resolved import Service
from reconciler.workloads import IN_PLACE
from reconciler.workloads.in_place import Instance, Node, is_observed, template_revision

_FAILING_AFTER = 60.0  # seconds for which a pod may be unready with no sign of why


def workload_of(cluster: Cluster, service: Service) -> Manifest | None:
    """Not while it is still a plain object."""
    live = cluster.owned.get(service.workload_key)
    return live if live and service_of(live) == service.key else None


async def with_instances(
    cluster: Cluster,
    service: Service,
    progress: Progress,
    observed: Observed,
    live: list[Manifest],
    now: float,
) -> Observed:
    kind = IN_PLACE[service.kind.kind]
    if not (workload := workload_of(cluster, service)):
        return replace(observed, in_place=InPlace(is_stateful=kind.is_stateful, exists=False))
    patience = min(_FAILING_AFTER, service.policy.progress_deadline / 2)
    longest = service.policy.progress_deadline + service.start_allowance
    pods = [
        (_instance(pod, patience, longest, now), pod["summary"]["node"]) for pod in pods_in(live)
    ]
    awaited = progress.replacement.instances if progress.replacement else ()
    names = {*(node for _, node in pods), *awaited}
    nodes = await _nodes(cluster, names) if kind.runs_on_nodes else {}
    instances = tuple(kind.instances(workload, service.replicas, pods, nodes, awaited))
    in_place = InPlace(instances, kind.is_stateful, is_observed=is_observed(workload))
    by_uid = (service.namespace, "uid", workload["metadata"]["uid"])
    if not all(x.pod for x in instances) and (why := await creation_refusal(cluster, *by_uid)):
        revision = template_revision(workload)
        observed = observed.with_pods(
            revision, replace(observed[revision], refused=True, trouble=why)
        )
    return replace(observed, in_place=in_place)


def sized_by_nodes(service: Service, observed: Observed) -> Service:
    """A DaemonSet has as many replicas as it has nodes that are up."""
    if observed.in_place and service.kind.runs_on_nodes:
        return service.but(replicas=observed.in_place.size)
    return service


def _instance(pod: Manifest, patience: float, longest: float, now: float) -> Instance:
    """No start takes more than `longest`, not even a warm-up, whose pod gives it no end."""
    summary, terminating = pod["summary"], is_terminating(pod)
    is_late = now - max(summary["ready_at"], summary["made_at"]) >= patience
    is_starting = starts_in([summary], now) and now - summary["made_at"] < longest
    is_unwell = summary["trouble"] or (is_late and not is_starting)
    return Instance(
        name="",
        pod=pod["metadata"]["name"],
        revision=revision_of(pod),
        template_hash=summary.get("template_hash", ""),
        ready=summary["ready"] and not terminating,
        made_at=summary["made_at"],
        withdrawn="withdrawn_at" in summary,
        terminating=terminating,
        failing=bool(is_unwell) and not (summary["ready"] or terminating),
    )


async def _nodes(cluster: Cluster, names: Collection[str]) -> dict[str, Node]:
    """A controller that is confined to namespaces may not read them, and takes all to be up."""
    try:
        await cluster.nodes.watch(await cluster.api.resource("v1", "Node"), trim=_trim_node)
    except Refused:
        return dict.fromkeys(names, Node())
    return {
        each["metadata"]["name"]: Node(each["metadata"]["labels"], **each["summary"])
        for each in cluster.nodes.all()
    }


def _trim_node(node: Manifest) -> Manifest:
    conditions = dig(node, "status", "conditions", default=[])
    ready: Manifest = next((each for each in conditions if each["type"] == "Ready"), {})
    metadata = {name: node["metadata"][name] for name in ("name", "uid", "resourceVersion")}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata | {"labels": node["metadata"].get("labels", {})},
        "summary": {
            "ready": ready.get("status") == "True",
            "since": seconds_of(ready.get("lastTransitionTime")),
            "cordoned": bool(dig(node, "spec", "unschedulable")),
        },
    }
