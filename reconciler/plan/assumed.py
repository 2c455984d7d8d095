"""Only the cluster knows an autoscaled service's or a DaemonSet's size, so a plan assumes one."""

from dataclasses import replace

from reconciler.declarations.service import Declared
from reconciler.plan.starting_point import StartingPoint


def at_assumed_size(
    start: StartingPoint, after: Declared, replicas: int | None
) -> tuple[StartingPoint, Declared]:
    """Both ends get the same size, since new bounds are not by themselves a resize."""
    if settings := after.service.autoscaling:
        replicas = settings.assumed if replicas is None else settings.bounded(replicas)
    if replicas is None:
        return start, after

    def sized(each: Declared) -> Declared:
        if not (each.service.autoscaling or each.service.kind.runs_on_nodes):
            return each
        return replace(each, service=each.service.but(replicas=replicas))

    declared, stable = (each and sized(each) for each in (start.declared, start.stable))
    return replace(start, declared=declared, stable=stable), sized(after)
