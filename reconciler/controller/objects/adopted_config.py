"""Adopted pods read the original ConfigMaps and Secrets, where ours read a revision's copies."""

from reconciler.adoption.comparison import holds
from reconciler.adoption.record import adopted_among
from reconciler.controller.informers.cluster import Cluster
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.repository.repository import Repository
from reconciler.spec.revision import config_references
from reconciler.workloads import templates_of


def held_by(cluster: Cluster, repository: Repository, key: ObjectKey) -> ServiceKey | None:
    """A service whose stable pods a change to this object would reach past every gate."""
    if key.group or key.kind not in ("ConfigMap", "Secret") or not (live := cluster.owned.get(key)):
        return None
    if (entry := repository.config.get(key)) and holds(live, entry.content):
        return None
    reference, is_in_git = f"{key.kind}/{key.name}", key in repository.objects
    for name, declared in repository.services.items():
        service = declared.service
        if name.namespace != key.namespace or (is_in_git and reference not in service.config):
            continue
        if not (found := adopted_among(cluster.owned.group(name))):
            continue
        workload, adoption = found
        read = {each for each, _, _ in config_references(*templates_of(workload))}
        if adoption.revision != service.revision and reference in read:
            return name
    return None
