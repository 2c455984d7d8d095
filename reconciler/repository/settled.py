"""Everything that a repository puts in a cluster once nothing moves any more."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.core.objects import Manifest
from reconciler.declarations.service import Declared
from reconciler.render.attached import attached_to, by_target, with_copies
from reconciler.render.manifests import all_objects, settled_layout
from reconciler.render.pools import divided
from reconciler.render.revision import config_copies
from reconciler.render.workloads import freeze
from reconciler.repository.repository import Repository
from reconciler.rollout.stages import StagePlan

# What other objects need comes first, and what could refuse other objects comes last.
_RANKS = {
    "Namespace": -3,
    "CustomResourceDefinition": -2,
    **dict.fromkeys(("ServiceAccount", "ConfigMap", "Secret", "Role", "ClusterRole"), -1),
    **dict.fromkeys(("PriorityClass", "StorageClass", "ResourceQuota", "LimitRange"), -1),
    **dict.fromkeys(("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"), 1),
}


def rank(kind: str) -> int:
    return _RANKS.get(kind, 0)


def settled_manifests(repository: Repository) -> list[Manifest]:
    manifests = list(_objects(repository))
    declared = {key.name for key in repository.objects if key.kind == "Namespace"}
    used = {manifest["metadata"].get("namespace") or "default" for manifest in manifests}
    namespaces = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        for name in sorted(used - declared - {"default"})
    ]
    return sorted([*namespaces, *manifests], key=lambda manifest: rank(manifest["kind"]))


def _objects(repository: Repository) -> Iterator[Manifest]:
    for key, manifest in repository.objects.items():
        for borrower in repository.borrowers.get(key, ()):
            service = repository.services[borrower].service
            manifest = divided(manifest, service, settled_layout(service))
        yield manifest
    policies = by_target(repository.objects.values())
    for _, declared in sorted(repository.services.items()):
        made = converged(declared, declared.base)
        yield from with_copies(declared.service, attached_to(declared.service, policies), made)


def converged(declared: Declared, stable: Declared | None) -> list[Manifest]:
    """One service's objects. `stable` counts only beside a split."""
    service, config = declared.service, config_copies(declared.service, declared.config_content)
    layout = settled_layout(service)
    if stable and service.split_percent is not None:
        new, old = service.revision, stable.service.revision
        level = StagePlan.for_service(service).levels[-1]
        shares = {old: level.stable_traffic, new: level.traffic}
        weights = {name: share for name, share in shares.items() if share}
        layout = replace(
            layout,
            revisions={old: freeze(stable.service), **layout.revisions},
            replicas={old: level.old, new: level.new},
            weights=weights,
            selected=next(iter(weights)) if len(weights) == 1 else "",
            stable=old,
            tags=service.tagged_revisions,
        )
        config = config_copies(stable.service, stable.config_content) + config
    return [*config, *all_objects(service, layout)]
