"""Pods whose Deployment was deleted with `--cascade=orphan`."""

from dataclasses import replace

from reconciler.controller.informers.cluster import Cluster
from reconciler.core import labels
from reconciler.core.names import part_name, revision_name
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.core.ownership import role_of
from reconciler.rollout.observed import Pods


async def with_orphans(
    cluster: Cluster, key: ServiceKey, pods: dict[str, Pods], adopted: str
) -> dict[str, Pods]:
    """Counts them as wanted, so that the Deployment is made again at their size and adopts them."""
    found = dict(pods)
    for revision, each in pods.items():
        if each.roles:
            roles = {k: await _counted(cluster, key, revision, k, x) for k, x in each.roles.items()}
            found[revision] = replace(each, roles=roles)
        elif revision != adopted:
            found[revision] = await _counted(cluster, key, revision, "", each)
    return found


async def _counted(cluster: Cluster, key: ServiceKey, revision: str, role: str, pods: Pods) -> Pods:
    name = revision_name(key.name, part_name(revision, role))
    if not pods.live or cluster.owned.get(ObjectKey("apps", "Deployment", key.namespace, name)):
        return pods
    selector = f"{labels.SERVICE}={key.name},{labels.REVISION}={revision}"
    resource = await cluster.api.resource("apps/v1", "ReplicaSet")
    replica_sets = await cluster.api.list(resource, key.namespace, selector)
    orphans = (x for x in replica_sets if not x["metadata"].get("ownerReferences"))
    return replace(pods, wanted=sum(x["spec"]["replicas"] for x in orphans if role_of(x) == role))
