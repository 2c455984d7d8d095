"""What a reviewer must know of a workload that is updated in place."""

from collections.abc import Iterator

from reconciler.core.errors import Problem
from reconciler.core.objects import Manifest
from reconciler.plan.values import changed_values
from reconciler.render.immutable import change_of_workload, immutable_change
from reconciler.repository.repository import Repository
from reconciler.spec.resolved import Service
from reconciler.spec.schema import fault
from reconciler.spec.workload_shapes import shape_faults


def impossible_changes(base: Repository, head: Repository) -> Iterator[Problem]:
    """The controller holds such a service as it is."""
    for key, after in sorted(head.services.items()):
        new, before = after.service, base.services.get(key)
        if before and (why := change_of_workload(before.service, new)):
            yield fault(after.entry.document, ("spec", "workloadRef"), why)
        elif new.runs_in_place:
            running = _whole(before.service) if before else base.objects.get(new.workload_key)
            if not running or shape_faults(running):
                continue  # no cluster has taken it
            if change := immutable_change(running, new):
                yield fault(after.workload.document, ("spec", change[0]), change[1])


def _whole(service: Service) -> Manifest:
    assert service.workload
    return service.workload | {"spec": service.workload["spec"] | {"template": service.template}}


def workload_changes(old: Service, new: Service) -> Iterator[str]:
    """They are no part of a revision, so they are applied at once."""
    if old.workload and new.workload and new.runs_in_place:
        yield from (f"{new.kind.kind}: {x}" for x in changed_values(old.workload, new.workload))
