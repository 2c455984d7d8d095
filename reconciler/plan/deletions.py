"""What would become of all that a change removes, by the controller's own decision."""

from collections.abc import Iterator, Mapping

from reconciler.core.objects import ObjectKey, ServiceKey
from reconciler.plan.starting_point import KnownHistory
from reconciler.repository.pruning import Fate, Key, PruneInputs, Size, Undeclared, Verb, decide
from reconciler.repository.repository import Repository
from reconciler.repository.unread import Unread, route_names
from reconciler.rollout.progress import Gate
from reconciler.spec.deletion_approval import command_for


def fates_of(
    base: Repository, head: Repository, unread: Unread, record: KnownHistory
) -> Mapping[Key, Fate]:
    """The base stands for what runs."""
    running: list[Key] = [*{*base.services, *base.broken}, *base.objects, *base.experiments]
    taken = {*head.other_services, *filter(head.keeps_workload, head.successors)}
    gone = [key for key in running if not (head.declares(key) or key in taken)]
    staying = Size.of([key for key in running if head.declares(key)])
    undeclared = (_undeclared(key, base, head, record) for key in gone)
    return decide(undeclared, staying, PruneInputs(head, unread)).fates


def is_deleted(fate: Fate | None) -> bool:
    """At once, or after an approval."""
    return fate is not None and fate.verb in (Verb.DELETE, Verb.WAIT)


def deletion_notes(fates: Mapping[Key, Fate], head: Repository, cluster: str) -> Iterator[str]:
    waiting: dict[str, list[Key]] = {}
    for key, fate in fates.items():
        if fate.verb is Verb.WAIT:
            waiting.setdefault(fate.why, []).append(key)
    for why, keys in waiting.items():
        what = _name(keys[0]) if len(keys) == 1 else Size.of(keys)
        yield (
            f"Deleting {what} waits for an approval, as {why}. "
            f"After the merge: {command_for(cluster)}"
        )
    if head.is_empty:
        if fates and not head.problems:
            yield (
                "This would remove everything, which the controller refuses without --allow-empty."
            )
        return
    for key, fate in sorted(fates.items(), key=lambda each: _name(each[0])):
        if fate.verb is Verb.KEEP and isinstance(key, ObjectKey):
            yield f"{_name(key)} leaves Git, but stays in the cluster: {fate.why}."
        elif fate.verb is Verb.HOLD and key not in head.broken:
            yield f"{_name(key)} is not deleted, as {fate.why}."


def _name(key: Key) -> str:
    return f"The service {key}" if isinstance(key, ServiceKey) else f"{key.kind} {key.name}"


def _undeclared(key: Key, base: Repository, head: Repository, record: KnownHistory) -> Undeclared:
    if isinstance(key, ServiceKey):
        before, status = base.services.get(key), record.status_of(key)
        routes = before.service.routes if before else ()
        workload = before and before.service.workload_key
        is_in_git = workload and head.keeps_workload(workload)
        stays = "it asks to stay" if before and not before.service.prune else ""
        return Undeclared(
            key,
            kept_by=f"{workload} is still in Git" if is_in_git else stays,
            sources=before.sources if before else frozenset(),
            is_suspended=status is not None and status.gate == Gate.SUSPEND,
            route_names=route_names(each.model_dump() for each in routes),
        )
    if experiment := base.experiments.get(key):
        marks = {"annotations": dict(experiment.annotations), "labels": dict(experiment.labels)}
        return Undeclared.of(key, {"metadata": marks}, head)
    return Undeclared.of(key, base.objects[key], head)
