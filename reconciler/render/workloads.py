"""The objects that run a service's pods: one for each revision and role, or one for them all."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from reconciler.core import labels, objects
from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.names import is_variant
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.draining.marks import resized
from reconciler.render import groups, roles
from reconciler.render.layout import Layout
from reconciler.render.revision import (
    Revision,
    frozen_pool,
    pod_template,
    revision_in,
)
from reconciler.render.variables import rendered, revision_names
from reconciler.spec.resolved import Service
from reconciler.workloads import READABLE
from reconciler.workloads.in_place import Update, template_revision


def freeze(service: Service) -> Revision:
    def final(role: str) -> Manifest:
        pod = pod_template(service, role)
        if role:
            pod = roles.pooled(roles.wired(pod, service.revision, role, service.roles), service)
        deployment = _deployment(service, service.revision, Revision(pod, service.ports), 0, role)
        return dict(deployment["spec"]["template"])

    draft = Revision({}, service.ports, pool=frozen_pool(service))
    if service.runs_in_place:
        made = _in_place(service, Revision(pod_template(service)), Update(service.revision, 0))
        return replace(draft, template=made["spec"]["template"])
    if service.group:
        made = _leader_worker_set(service, service.revision, groups.drafted(service), 0)
        return replace(revision_in(made, service.ports), pool=draft.pool)
    if service.roles:
        templates = {role: final(role) for role in service.roles}
        return roles.with_templates(draft, service.roles, templates)
    return replace(draft, template=final(""))


def workloads(service: Service, layout: Layout) -> Iterator[Manifest]:
    if service.runs_in_place:
        update = layout.update or _update_at_rest(service, layout)
        made = _in_place(service, layout.revisions[update.revision], update)
        made["spec"]["template"] = layout.revisions[update.revision].template
        yield _marking_a_candidate(made, layout)
        return
    for part in roles.parts(service, layout):
        name, role, revision, wanted, annotations = part
        if is_variant(name) or name == layout.adopted:
            continue  # its experiment runs its pods, or the workload that was there
        replicas = wanted + layout.draining.get(part.name, 0)
        if revision.group:
            made = groups.as_stored(_leader_worker_set(service, name, revision, replicas), revision)
        else:
            made = _deployment(service, name, revision, replicas, role)
            made["spec"]["template"] = revision.template
        deployment = resized(made, replicas, wanted)
        if annotations:
            deployment = objects.marked(deployment, {labels.ROLE: role or None}, annotations)
        yield _marking_a_candidate(deployment, layout)


def _marking_a_candidate(workload: Manifest, layout: Layout) -> Manifest:
    """With this, the stable revision can be told even if the ServiceRollout is lost."""
    if layout.stable not in ("", workload["metadata"]["labels"][labels.REVISION]):
        metadata = workload["metadata"]
        metadata["annotations"] = metadata.get("annotations", {}) | {labels.CANDIDATE: "true"}
    return workload


def _update_at_rest(service: Service, layout: Layout) -> Update:
    """Between two steps, as a plan shows it."""
    if pods := layout.replicas.get(layout.candidate):
        return Update(layout.candidate, service.replicas, max(0, service.replicas - pods))
    return Update(layout.stable or service.revision, service.replicas, 0)


def _deployment(
    service: Service, name: str, revision: Revision, replicas: int, role: str
) -> Manifest:
    names = revision_names(service, name, revision, replicas, role) | {
        "template": revision.template
    }
    required = {
        ("kind",): "Deployment",
        ("metadata", "name"): names["name"],
        ("spec", "replicas"): replicas,
        ("spec", "selector", "matchLabels"): names["selector"],
        ("spec", "template", "metadata", "labels", labels.REVISION): name,
    }
    return _workload(service, names, required)


def _leader_worker_set(service: Service, name: str, revision: Revision, replicas: int) -> Manifest:
    names = groups.template_names(service, name, revision, replicas)
    return _workload(service, names, groups.required(names))


def _workload(service: Service, names: Manifest, required: Mapping[Any, Any]) -> Manifest:
    """`required` are the fields, by their paths, that a repository's own template must keep."""
    kind = READABLE[required["kind",]]
    made = rendered(service, kind.template_file, names["hash"], revision=names)
    for path, value in required.items():
        if len(made) != 1 or dig(made[0], *path) != value:
            message = (
                f"must make one {kind.kind}, with {'.'.join(path)} as in the built-in template"
            )
            raise Invalid(Problem(Place(f"templates/{kind.template_file}"), message))
    return made[0]


def _in_place(service: Service, revision: Revision, update: Update) -> Manifest:
    key, file = service.workload_key, service.kind.template_file
    made = rendered(
        service,
        file,
        update.revision,
        workload=copy.deepcopy(service.workload),
        revision={"hash": update.revision, "template": revision.template},
        update={"replicas": update.replicas, "partition": update.partition},
    )
    is_ours = len(made) == 1 and template_revision(made[0]) == update.revision
    if not (is_ours and ObjectKey.of(made[0]) == key and dig(made[0], "spec", "updateStrategy")):
        message = f"must make {key}, with its template and updateStrategy as in the built-in one"
        raise Invalid(Problem(Place(f"templates/{file}"), message))
    return made[0]
