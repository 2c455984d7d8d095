"""Works out which revisions a service has, from what was stored and what is running."""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.api.v1beta1.workload_share import share_of
from reconciler.core import labels
from reconciler.core.names import is_baseline, is_variant
from reconciler.core.objects import Manifest, dig
from reconciler.core.ownership import revision_of, role_of, takes_requests
from reconciler.render import copies
from reconciler.render.layout import Layout
from reconciler.render.pools import read_back
from reconciler.render.revision import Revision, revision_in
from reconciler.render.roles import with_templates
from reconciler.render.workloads import freeze
from reconciler.rollout.checks import current_level
from reconciler.rollout.experiments import wanted_experiment
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Progress
from reconciler.rollout.ratio import caps, still_called
from reconciler.rollout.step import Scale
from reconciler.spec.resolved import Service
from reconciler.spec.service import Port, Role
from reconciler.workloads import is_workload

_PORT_FIELDS = ("name", "port", "targetPort", "protocol", "appProtocol")


def running_revisions(live: list[Manifest], stored: Mapping[str, Revision]) -> dict[str, Revision]:
    """The stored revisions, and any whose record was lost, read back from their objects."""
    found = dict(stored)
    for workload in live:
        if is_workload(workload) and (name := revision_of(workload)) not in found:
            own = [each for each in live if revision_of(each) == name]
            if revision := _read_back(workload, own):
                found[name] = replace(revision, pool=read_back(live, workload, name))
    return found


def _read_back(workload: Manifest, own: list[Manifest]) -> Revision | None:
    """None if the workload of one of its roles is gone."""

    def ports(role: str) -> tuple[Port, ...]:
        services = (x for x in own if x["kind"] == "Service" and role_of(x) == role)
        return tuple(port for service in services for port in ports_of(service))

    workloads = list(filter(is_workload, own))
    counts = share.counts if (share := share_of(workloads)) else {}
    revision = replace(revision_in(workload, ports("")), size=counts.get("", 0))
    if not role_of(workload):
        return revision
    roles = {
        role_of(each): Role.model_construct(
            replicas=counts.get(role_of(each), each["spec"]["replicas"]),
            template=each["spec"]["template"],
            ports=ports(role_of(each)),
            serves=takes_requests(each["spec"]["template"]),
        )
        for each in workloads
    }
    if any(count and name not in roles for name, count in counts.items()):
        return None
    return with_templates(revision, roles, {name: x.template for name, x in roles.items()})


def ports_of(service: Manifest) -> tuple[Port, ...]:
    return tuple(
        Port.model_validate({field: port.get(field) for field in _PORT_FIELDS})
        for port in service["spec"].get("ports", [])
    )


def candidates(live: list[Manifest]) -> frozenset[str]:
    marked = (each for each in live if dig(each, "metadata", "annotations", labels.CANDIDATE))
    return frozenset(map(revision_of, marked))


def layout_of(
    service: Service,
    progress: Progress,
    observed: Observed,
    known: Mapping[str, Revision],
    scale: Scale | None = None,
) -> Layout:
    replicas = {name: pods.wanted for name, pods in observed.revisions.items()}
    if scale:
        replicas[scale.revision] = scale.replicas
    # A revision keeps its objects until its last pod is gone. The new one keeps them throughout.
    in_use = {
        *progress.weights,
        progress.stable,
        progress.header_mirror.canary,
        *(progress.experiment.weights if progress.experiment else ()),
        *(name for name, count in replicas.items() if count or observed[name].occupied),
        *([progress.revision] if progress.revision in known and not progress.failure else []),
        *([progress.replacement.revision] if progress.replacement else []),
        *_about_to_start(service, progress),
    }
    revisions = {name: known[name] for name in sorted(in_use) if name in known}
    if service.revision in in_use:
        is_new = bool(service.pool) and service.revision != progress.stable
        current = revisions.get(service.revision) or replace(freeze(service), awaits_pool=is_new)
        revisions[service.revision] = replace(current, ports=service.ports)
    for name in sorted(in_use - revisions.keys()):
        if (is_baseline(name) or is_variant(name)) and progress.stable in revisions:
            canary = known.get(progress.revision) or freeze(service)
            revisions |= _copy(name, service, progress, revisions[progress.stable], canary)
    return Layout(
        revisions,
        replicas,
        progress.routed_weights,
        progress.selected,
        progress.stable,
        progress.header_mirror,
        candidate=progress.revision if progress.under_way else "",
        caps={name: caps(observed[name], count) for name, count in replicas.items()},
        still_called={
            name: still_called(observed[name].roles, [k for k, x in own.items() if x.serves])
            for name, revision in revisions.items()
            if (own := revision.roles)
        },
    )


def _about_to_start(service: Service, progress: Progress) -> list[str]:
    """Routes name these before they have a pod."""
    if not (progress.under_way and (progress.stage or progress.trusted)):
        return []
    level = current_level(service, progress)
    has_baseline = (
        level and level.baseline and not (progress.stable_unusable or progress.no_baseline)
    )
    return [progress.revision, *([progress.baseline] if has_baseline else [])]


def _copy(
    name: str, service: Service, progress: Progress, stable: Revision, canary: Revision
) -> dict[str, Revision]:
    if name == progress.baseline:
        copy = copies.baseline(name, stable, canary, service.policy.baseline_mode)
        return {name: replace(copy, awaits_pool=bool(copy.pool))}
    sources = {"stable": stable, "canary": canary}
    wanted = wanted_experiment(service, progress)
    template = wanted.variants.get(name) if wanted else None
    return {name: copies.variant(name, sources[template.spec_ref])} if template else {}
