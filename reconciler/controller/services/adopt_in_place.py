"""The end of an adoption in place: the workload gets our template, and no pod restarts for it.

    stop its own updates, and write our template -> tell Kubernetes that its pods are up to date
        -> record which revision was adopted

From then on it is written like one that we made. Each step can be taken again.
"""

from dataclasses import replace

from reconciler.adoption import record
from reconciler.adoption.comparison import template_difference
from reconciler.adoption.workload import as_our_revision, is_active
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.services.adopted import pods_of
from reconciler.controller.services.in_place import with_template_of
from reconciler.core import labels
from reconciler.core.objects import Manifest, dig, marked
from reconciler.core.ownership import service_of
from reconciler.draining.marks import IN_SERVICE
from reconciler.render.layout import Layout
from reconciler.render.revision import selector
from reconciler.render.workloads import freeze, workloads
from reconciler.spec.adoption import Workload
from reconciler.spec.resolved import Service
from reconciler.workloads import IN_PLACE
from reconciler.workloads.in_place import TEMPLATE_HASH, Update, is_observed, template_revision


def adopting_its_own(cluster: Cluster, service: Service) -> Service:
    """A workload that we applied as a plain object is taken over without being asked. So is that
    of a service which was renamed, once the old one has let it go."""
    if service.adopt or not service.runs_in_place:
        return service
    live = cluster.owned.get(key := service.workload_key)
    if not live or (
        service_of(live) == service.key and not record.annotation(live, labels.ADOPTED)
    ):
        return service
    return service.but(adopt=Workload(kind=key.kind, name=key.name))


def was_made_for(workload: Manifest, service: Service) -> bool:
    """It has the template that we gave this revision, perhaps under the service's former name."""
    if workload["kind"] not in IN_PLACE or not (name := _template_service(workload)):
        return False
    return not template_difference(freeze(service.but(name=name)).template, workload)


def _template_service(workload: Manifest) -> str:
    return record.label(workload["spec"]["template"], labels.SERVICE)


async def make_ours(cluster: Cluster, service: Service) -> bool:
    """False while it is under way."""
    if not (found := record.adopted_among(cluster.owned.group(service.key))):
        return True
    live, revision = found[0], found[1].revision
    if (_template_service(live), template_revision(live)) != (service.name, revision):
        theirs = as_our_revision(live, service, revision)
        only = {revision: freeze(service) if revision == service.revision else theirs}
        layout = Layout(only, {}, {revision: 100}, revision, revision)
        update = Update(revision, live["spec"].get("replicas", 0))
        (desired,) = workloads(service, replace(layout, update=update))
        await cluster.applier.edit(live, with_template_of(desired, live, None))
        await cluster.applier.apply(desired)
        return False
    if not is_observed(live):
        return False
    marks = selector(service, revision) | IN_SERVICE
    marks[TEMPLATE_HASH] = await _template_hash(cluster, service, live)
    for pod in filter(is_active, await pods_of(cluster, live)):
        await cluster.applier.edit(pod, marked(pod, marks, {}), cache=cluster.pods)
    notes = {labels.ADOPTED: None, labels.ADOPTED_AS: revision}
    await cluster.applier.edit(live, marked(live, {}, notes))
    return True


async def _template_hash(cluster: Cluster, service: Service, live: Manifest) -> str:
    """With this label, Kubernetes takes a running pod as made from the present template."""
    if name := dig(live, "status", "updateRevision"):
        return str(name)
    # A DaemonSet's status does not say.
    resource = await cluster.api.resource("apps/v1", "ControllerRevision")
    records = await cluster.api.list(
        resource, service.namespace, f"{labels.SERVICE}={service.name}"
    )
    own = (x for x in records if IN_PLACE[live["kind"]].owns(live, x))
    return record.label(max(own, key=lambda each: each["revision"], default={}), TEMPLATE_HASH)
