"""Gives a status the peak of its rollout, as `plan` works it out."""

from collections.abc import Mapping

from reconciler.plan.peak import peak, planned_revision
from reconciler.plan.planned_rollout import Kind, planned_rollout
from reconciler.render.revision import Revision
from reconciler.render.roles import keeps_its_sizes
from reconciler.rollout.progress import Progress
from reconciler.rollout.resources import Resources, pod_requests
from reconciler.spec.resolved import Service
from reconciler.status.record import Status


def with_peak(
    status: Status,
    last: Status | None,
    service: Service,
    progress: Progress,
    revisions: Mapping[str, Revision],
) -> Status:
    """It stays in the status after the rollout, until the next commit to the service."""
    if last and last.milestone == status.milestone:
        return status  # which is not recorded
    is_same = last and (last.commit, last.revision) == (status.commit, status.revision)
    found = last.peak if last and is_same else Resources()
    is_known = any(found) and last and last.replicas == status.replicas
    is_rolling_out = progress.stable != progress.revision == service.revision
    if is_rolling_out and not (is_known or progress.failure):
        size_before = last.replicas if last and last.replicas else service.replicas
        found = _planned(service, progress, revisions, size_before)
    return status.with_peak(found)


def _planned(
    service: Service, progress: Progress, revisions: Mapping[str, Revision], size_before: int
) -> Resources:
    new = revisions.get(service.revision) or planned_revision(service)
    stable = revisions.get(progress.stable, new)
    templates = (*stable.pod_templates.values(), *new.pod_templates.values())
    if not any(pod_requests(each["spec"]) for each in templates):
        return Resources()
    kind: Kind = "first" if not progress.stable else "return" if progress.trusted else "staged"
    size_before = service.replicas if keeps_its_sizes(stable, service) else size_before
    way = planned_rollout(
        kind, service.policy, size_before, service.replicas, split=service.split_percent
    )
    return peak(way.mixes, stable, new, service)
