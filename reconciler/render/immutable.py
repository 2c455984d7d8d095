"""Changes that a workload which runs in place cannot take. `plan` and the controller both ask."""

from collections.abc import Iterable

from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.core.ownership import controller_of, is_applied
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
    wanted = dig(service.workload, "spec", "selector", "matchLabels", default={})
    found = dig(running, "spec", "template", "metadata", "labels", default={})
    if field == "selector" and not wanted.items() <= found.items():
        # It is made again with the stable template, which that selector would not match.
        advice = "undo that, and first release a pod template with the labels of both selectors"
    elif set(kind.claim_names(service.workload)) - set(kind.claim_names(running)):
        advice += (
            ", and then delete each pod in turn from the lowest ordinal up: "
            "Kubernetes makes no pod above one that lacks a claim"
        )
    return field, f"{field} cannot be changed in the running {key}; {advice}"


def change_of_workload(old: Service, new: Service) -> str:
    """Two workloads would share no names or volumes, and one that is in place cannot overlap."""
    before, after = (_in_place(each) for each in (old, new))
    if before == after:
        return ""
    was, now = (key or f"a {x.kind.kind}" for key, x in ((before, old), (after, new)))
    return _cannot_roll(was, now)


def abandoned_workload(live: Iterable[Manifest], new: Service) -> str:
    """The same, by a service's objects, for when the spec that made them is lost."""
    made = (x for x in live if x["kind"] in IN_PLACE and is_applied(x) and not controller_of(x))
    was = next((key for key in map(ObjectKey.of, made) if key != _in_place(new)), None)
    return _cannot_roll(was, _in_place(new) or f"a {new.kind.kind}") if was else ""


def _cannot_roll(was: object, now: object) -> str:
    return f"it cannot roll from {was} to {now}; give the new one a Service with another name"


def _in_place(service: Service) -> ObjectKey | None:
    return service.workload_key if service.runs_in_place else None
