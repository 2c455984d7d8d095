"""Git against the live cluster, by the controller's own diff, writing nothing."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace

from reconciler.controller import service_rollout
from reconciler.controller.autoscaling.activator_path import as_it_is, paths
from reconciler.controller.dispatch import Controller
from reconciler.controller.election.identity import identified
from reconciler.controller.events import EventBus
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.informers.watches import watch_what_we_own
from reconciler.controller.pods.drains import is_draining
from reconciler.controller.pruning.keep import is_marked_to_stay
from reconciler.controller.pruning.pruner import Pruner
from reconciler.controller.routes import readiness
from reconciler.controller.routes.policy_copies import PolicyCopies
from reconciler.controller.services import restarts, roles
from reconciler.controller.services.adopted import observe_adopted
from reconciler.controller.services.layout import layout_of, running_revisions
from reconciler.controller.settings import Settings
from reconciler.controller.source.branch import SourceBranch
from reconciler.core.errors import BadInput, Problem, Unreachable
from reconciler.core.names import part_name
from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.core.ownership import is_applied
from reconciler.declarations.service import Declared
from reconciler.kube import clock
from reconciler.kube.change import Change
from reconciler.kube.client import connect
from reconciler.kube.diff import patch_between
from reconciler.kube.errors import Refused
from reconciler.kube.pods import count_pods
from reconciler.render.manifests import settled_layout
from reconciler.render.pools import divided
from reconciler.render.revision import config_copies
from reconciler.render.workloads import workloads
from reconciler.repository.pruning import Verb
from reconciler.repository.repository import Repository
from reconciler.rollout.observed import Observed
from reconciler.workloads import WORKLOADS

_SPARED = {
    Verb.KEEP: "it has left Git, and is to be left running",
    Verb.HOLD: "it is not deleted",
    Verb.WAIT: "its deletion waits for an approval",
}


@dataclass(frozen=True)
class Drift:
    changes: list[Change]
    notes: list[str]  # differences that no single patch would settle
    problems: tuple[Problem, ...]


async def drift(settings: Settings) -> Drift:
    try:
        async with (
            connect(settings.kubeconfig, settings.context) as api,
            asyncio.TaskGroup() as tasks,
        ):
            api.may_write, api.confined_to = lambda: False, settings.namespaces
            source = SourceBranch(settings, waits_for_fetches=True)
            settings = await identified(settings, api, source)
            cluster = Cluster(settings, api, tasks)
            controller = Controller(settings, cluster, tasks, EventBus(), source)
            unanswered = await watch_what_we_own(cluster)
            controller.git.snapshot = await controller.fetch_new_snapshot()
            await controller.status_writer.read()
            found = [each async for each in _differences(controller)]
            found += [f"{each.kind} objects cannot be listed" for each in unanswered]
            controller.close()
            cluster.close()
    except* (BadInput, Unreachable) as errors:
        raise errors.exceptions[0] from None
    except* Refused as errors:
        raise Unreachable(f"the cluster refuses to be read: {errors.exceptions[0]}") from None
    changes = [each for each in found if isinstance(each, Change) and each.verb != "keep"]
    return Drift(
        changes, [x for x in found if isinstance(x, str)], controller.git.repository.problems
    )


async def _differences(controller: Controller) -> AsyncIterator[Change | str]:
    cluster, repository, scope = (
        controller.cluster,
        controller.git.repository,
        controller.scope,
    )
    for key in (each for each in repository.objects if not scope.is_given(each)):
        try:
            yield scope.why_outside(key) or await controller.objects.apply(key, dry_run=True)
        except Refused as error:
            yield f"{key}: {error}"
    for service, declared in sorted(repository.services.items()):
        if why := scope.why_outside(service):
            yield why
            continue
        try:
            async for each in _service_differences(
                cluster, repository, controller.pruner, restarts.applied(cluster, declared)
            ):
                yield each
        except Refused as error:
            yield f"{service}: {error}"
    for key, experiment in sorted(repository.experiments.items()):
        try:
            yield scope.why_outside(key) or await cluster.applier.apply(
                controller.experiments.declared_run(experiment), dry_run=True
            )
        except Refused as error:
            yield f"{key}: {error}"
    for each in _deletions(cluster, repository, controller.pruner):
        yield each


def _deletions(cluster: Cluster, repository: Repository, pruner: Pruner) -> Iterator[Change | str]:
    ours, found = cluster.owned, []
    for key in sorted(each for each in ours.groups() if isinstance(each, ServiceKey)):
        if key not in repository.services:
            parts = [x for x in ours.group(key) if is_applied(x) and not is_marked_to_stay(x)]
            found += [(str(key), pruner.fate_of_service(key), parts)] if parts else []
    for live in ours.all():
        if fate := pruner.fate_of_object(live):
            found.append((str(ObjectKey.of(live)), fate, [live]))
    for name, fate, parts in found:
        if fate.verb is Verb.DELETE:
            yield from (Change(ObjectKey.of(each), "delete") for each in parts)
        else:
            yield f"{name}: {_SPARED[fate.verb]}, as {fate.why}"


async def _service_differences(
    cluster: Cluster, repository: Repository, pruner: Pruner, declared: Declared
) -> AsyncIterator[Change | str]:
    service, key = declared.service, declared.service.key
    layout, copies = settled_layout(service), config_copies(service, declared.config_content)
    state = service_rollout.read_state(cluster.rollout(key))
    source = None if state else service.adopt
    if source and await cluster.read(
        WORKLOADS[source.kind].api_version, source.kind, key.namespace, source.name
    ):
        yield f"{key}: {source.kind} {source.name} is running, and has yet to be adopted"
        return
    if state:
        live, progress = cluster.live(key), state.progress
        if adopted := await observe_adopted(cluster, service):
            live = adopted.seen_in(live)
        observed = Observed(count_pods(live, clock.now()))
        known = roles.at_todays_sizes(service, running_revisions(live, state.revisions), observed)
        observed = roles.in_replicas(service, known, progress, observed, live)
        layout = layout_of(service, progress, observed, known)
        # Neither an autoscaler's size nor an activator in the path is drift.
        layout = replace(layout, proxying=as_it_is(service.autoscaling, paths(live)))
        layout = replace(layout, adopted=adopted.revision if adopted else "")
        draining = {
            part_name(name, role): own.draining
            for name, pods in observed.revisions.items()
            for role, own in (pods.roles or {"": pods}).items()
        }
        layout = replace(layout, draining=draining, is_draining=is_draining(live, clock.now()))
        if progress.stable not in ("", service.revision) or progress.revision != service.revision:
            yield (
                f"{key}: Git asks for {service.revision}, and the cluster is "
                f"{progress.report.phase}: {progress.report.message}"
            )
            copies = []
        elif len(layout.revisions) == 1 and not service.autoscaling:
            layout = replace(layout, replicas={service.revision: service.replicas})
            if adopted and (size := observed[adopted.revision].wanted) != service.replicas:
                yield f"{key}: Git asks for {service.replicas} pods, and what it adopted has {size}"
    policies = PolicyCopies(cluster, repository, service, layout)
    for manifest in (
        *map(cluster.secrets.as_it_is, copies),
        *workloads(service, layout),
        *policies.traffic,
    ):
        yield await cluster.applier.apply(manifest, dry_run=True)
    async for each in policies.differences(pruner):
        yield each
    for ref in readiness.refs(service):
        route = await readiness.referenced_route(cluster, key, ref)
        if route and ObjectKey.of(route) not in repository.objects:
            wanted = divided(route, service, layout)
            operations = tuple(patch_between(route, wanted))
            yield Change(ObjectKey.of(route), "patch" if operations else "keep", operations)
