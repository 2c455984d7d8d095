"""Adopted pods read the original ConfigMaps and Secrets, where ours read a revision's copies."""

from collections.abc import Iterable, Iterator

from reconciler.adoption.comparison import holds
from reconciler.adoption.record import adopted_among, annotation
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.service_rollout import read_state
from reconciler.core import labels
from reconciler.core.names import config_copy_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey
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
        for revision, templates in _adopted(cluster, name):
            read = {each for each, _, _ in config_references(*templates)}
            # In place, the template names the copy while the pods that were there read on.
            copy = f"{key.kind}/{config_copy_name(name.name, revision, key.name)}"
            if revision != service.revision and read & {reference, copy}:
                return name
    return None


def _adopted(cluster: Cluster, key: ServiceKey) -> Iterator[tuple[str, Iterable[Manifest]]]:
    """The revision that was adopted and its pod templates, for as long as it is in use."""
    ours = cluster.owned.group(key)
    if found := adopted_among(ours):
        yield found[1].revision, templates_of(found[0])
    for live in ours:
        if revision := annotation(live, labels.ADOPTED_AS):
            if not (state := read_state(cluster.rollout(key))):
                yield revision, templates_of(live)
            elif revision in state.revisions:
                yield revision, [state.revisions[revision].template]
