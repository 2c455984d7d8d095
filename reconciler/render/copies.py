"""Copies of a revision that run under another name: a baseline, or an experiment's variant."""

import copy
from dataclasses import replace

from reconciler.core import labels
from reconciler.core.objects import Manifest
from reconciler.render.groups import with_pods
from reconciler.render.revision import Revision
from reconciler.render.roles import by_role, wired, with_templates
from reconciler.render.sidecar import with_proxy_of
from reconciler.render.warm_up import with_warm_up_of
from reconciler.spec.policy import BaselineMode


def baseline(name: str, stable: Revision, canary: Revision, mode: BaselineMode) -> Revision:
    if stable.roles:
        return _with_roles(name, stable, canary, mode)
    if stable.group:
        return _with_workers(name, stable, canary, mode)
    template = copy.deepcopy(stable.template)
    template["spec"] = baseline_pod(template["spec"], canary.template["spec"], mode)
    template["metadata"]["labels"][labels.REVISION] = name
    if compared := canary.template["metadata"]["labels"].get(labels.COMPARISON):
        template["metadata"]["labels"][labels.COMPARISON] = compared
    return replace(stable, template=template)


def _with_roles(name: str, stable: Revision, canary: Revision, mode: BaselineMode) -> Revision:
    """Its roles call each other, and not those of the revision that it is a copy of."""
    new, templates = by_role(canary), {}
    for role, old in by_role(stable).items():
        pod = baseline(name, old, new.get(role, old), mode).template
        templates[role] = wired(pod, name, role, stable.roles)
    return with_templates(stable, stable.roles, templates)


def _with_workers(name: str, stable: Revision, canary: Revision, mode: BaselineMode) -> Revision:
    new = canary.pod_templates
    leader, worker = (
        baseline(name, Revision(old), Revision(new.get(part, old)), mode).template
        for part, old in stable.pod_templates.items()
    )
    return with_pods(stable, leader, worker)


def variant(name: str, source: Revision) -> Revision:
    """Without the service's label its pods are in neither its budget nor its own Service."""
    template = copy.deepcopy(source.template)
    template["metadata"]["labels"][labels.REVISION] = name
    del template["metadata"]["labels"][labels.SERVICE]
    return Revision(template, source.ports)


def baseline_pod(old: Manifest, new: Manifest, mode: BaselineMode) -> Manifest:
    """Either way it runs the stable containers. With NEW, the rest of the pod is the canary's."""
    if mode == "OLD":
        return old
    new = with_proxy_of(old, with_warm_up_of(old, new))
    names = {volume["name"] for volume in new.get("volumes", [])}
    # The old containers may mount a volume that the canary has dropped.
    volumes = [
        *new.get("volumes", []),
        *(volume for volume in old.get("volumes", []) if volume["name"] not in names),
    ]
    return new | {"containers": old["containers"]} | ({"volumes": volumes} if volumes else {})
