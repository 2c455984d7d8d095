"""Changes that a workload which runs in place cannot take. `plan` and the controller both ask."""

from reconciler.core.objects import Manifest, ObjectKey
from reconciler.spec.resolved import Service
from reconciler.workloads import IN_PLACE


def immutable_change(running: Manifest, service: Service) -> tuple[str, str] | None:
    """The field of `running`'s spec that `service` would change, and what to do about it."""
    assert service.workload
    kind = IN_PLACE[running["kind"]]
    before, after = map(kind.immutable_fields, (running, service.workload))
    if not (field := next((name for name in before if before[name] != after[name]), "")):
        return None
    key = service.workload_key
    command = f"kubectl delete {key.kind.lower()} {key.name} -n {key.namespace} --cascade=orphan"
    advice = f"undo that, or run `{command}` after the merge, which keeps its pods and claims"
    return field, f"{field} cannot be changed in the running {key}; {advice}"


def change_of_workload(old: Service, new: Service) -> str:
    """Two workloads would share no names or volumes, and one that is in place cannot overlap."""
    before, after = (_in_place(each) for each in (old, new))
    if before == after:
        return ""
    was, now = (key or f"a {x.kind.kind}" for key, x in ((before, old), (after, new)))
    return f"it cannot roll from {was} to {now}; give the new one a Service with another name"


def _in_place(service: Service) -> ObjectKey | None:
    return service.workload_key if service.kind.kind in IN_PLACE else None
