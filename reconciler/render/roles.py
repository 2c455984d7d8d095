"""What a revision's roles add to its objects: a workload and a Service for each.

A role's pods find the other roles through environment variables, which name the Services of their
own revision. So no pod calls another revision's, whatever share of the traffic each has.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from reconciler.api.v1beta1.workload_share import WorkloadShare
from reconciler.core import labels
from reconciler.core.names import part_name, revision_name
from reconciler.core.objects import Manifest, marked
from reconciler.core.ownership import takes_requests
from reconciler.render.layout import Layout
from reconciler.render.revision import Revision
from reconciler.rollout.ratio import Ratio
from reconciler.spec.inference_pool import InferencePool
from reconciler.spec.resolved import Service, containers
from reconciler.spec.roles import Roles, counts_of, main_template, resized

_PREFIX = "RECONCILER"


class Part(NamedTuple):
    """One workload of a revision. Without roles, it is the only one."""

    revision: str
    role: str
    pods: Revision  # its own template, and the ports that its pods are called on
    wanted: int
    annotations: Mapping[str, str]

    @property
    def name(self) -> str:
        return part_name(self.revision, self.role)


def parts(service: Service, layout: Layout) -> Iterator[Part]:
    for name, revision in layout.revisions.items():
        replicas = layout.replicas.get(name, 0)
        if not (counts := revision.counts):
            yield Part(name, "", revision, replicas, {})
            continue
        size, is_stable = service.replicas, layout.stable in ("", name)
        due = Ratio(counts, size, is_stable).pods(replicas, layout.still_called.get(name, ()))
        pods = {role: min(x, layout.caps.get(name, {}).get(role, x)) for role, x in due.items()}
        share = WorkloadShare(
            replicas=replicas, of=size, counts=counts, roundsUp=is_stable, capped=pods != due
        )
        for role, own in by_role(revision).items():
            yield Part(name, role, own, pods[role], share.annotation)


def beside(older: Revision, service: Service, size: int) -> Revision:
    """With the sizes that it has beside the revision that Git asks for. It keeps its own, which is
    `size` if it has no roles, where today's are not for the same roles in the same ratio."""
    if older.roles:
        return replace(older, roles=resized(older.roles, service.roles))
    kept = (older.size or max(1, size)) if service.roles else 0
    return older if kept == older.size else replace(older, size=kept)


def keeps_its_sizes(older: Revision, service: Service) -> bool:
    """Of what `beside` returns. A new size of the service then changes none of its pods."""
    return older.counts != counts_of(service.roles)


def by_role(revision: Revision) -> dict[str, Revision]:
    return {
        name: Revision(role.template, (revision.ports if role.serves else ()) + (role.ports or ()))
        for name, role in sorted(revision.roles.items())
    } or {"": revision}


def wired(template: Manifest, revision: str, role: str, roles: Roles) -> Manifest:
    """With the role's labels and variables. Those come first, so that `$(NAME)` can use them."""
    service = template["metadata"]["labels"][labels.SERVICE]
    ours = {f"{_PREFIX}_REVISION": revision, f"{_PREFIX}_ROLE": role}
    for name, each in sorted(roles.items()):
        if each.ports:
            variable = f"{_PREFIX}_{name.upper().replace('-', '_')}"
            ours[f"{variable}_HOST"] = revision_name(service, part_name(revision, name))
            ours[f"{variable}_PORT"] = str(each.ports[0].port)
    spec = dict(template["spec"])
    for field in {"containers", "initContainers"} & spec.keys():
        spec[field] = list(map(dict, spec[field]))
    for container in containers({"spec": spec}):
        theirs = [each for each in container.get("env", []) if each["name"] not in ours]
        container["env"] = [*({"name": k, "value": v} for k, v in ours.items()), *theirs]
    marks = {labels.REVISION: revision, labels.ROLE: role}
    serves = {labels.SERVES: "true" if roles[role].serves else None}
    return marked(template, marks | serves, {}) | {"spec": spec}


def pooled(template: Manifest, service: Service) -> Manifest:
    if not service.pool:
        return template
    return marked(template, {labels.POOLED: "true" if _holds(service.pool, template) else None}, {})


def _holds(pool: InferencePool, template: Manifest) -> bool:
    """A picker that pairs prefill with decode pods needs both in its pool, though only one role
    may take the requests. So a pool holds every role that declares one of its ports."""
    declared = {x["containerPort"] for each in containers(template) for x in each.get("ports", [])}
    return takes_requests(template) or not declared.isdisjoint(pool.target_ports)


def pool_selector(of_service: Mapping[str, str], revision: Revision) -> dict[str, str]:
    """Pods that are older than their pool lack its label, so it selects what they all have."""
    assert revision.pool
    selector = {name: text for name, text in of_service.items() if name != labels.SERVES}
    held = [x.template for x in revision.roles.values() if _holds(revision.pool, x.template)]
    marks = [each["metadata"]["labels"].items() for each in held]
    shared = dict(x for own in marks for x in own if all(x in each for each in marks))
    return selector | ({labels.POOLED: "true"} if labels.POOLED in shared else shared)


def with_templates(revision: Revision, roles: Roles, templates: Mapping[str, Manifest]) -> Revision:
    own = {name: x.model_copy(update={"template": templates[name]}) for name, x in roles.items()}
    return replace(revision, template=main_template(own), roles=own)
