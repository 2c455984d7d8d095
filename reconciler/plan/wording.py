"""Phrases that the terminal's plan and the pull request's have in common."""

import json
from collections.abc import Iterable, Iterator

from reconciler.core.text import counted, one_line
from reconciler.kube.change import Change
from reconciler.plan.plan import Plan, ServicePlan
from reconciler.plan.planned_rollout import Mix
from reconciler.spec.scalars import format_duration

_NO_ROLE = "without a role"


def unit(service: ServicePlan) -> str:
    """What its stages count."""
    return "groups" if service.peak_groups else "pods"


def columns(service: ServicePlan) -> tuple[str, ...]:
    return ("stage", "traffic", f"new {unit(service)}", f"old {unit(service)}", "then waits for")


def summary(plan: Plan) -> str:
    counts = (
        (len(plan.services), "service"),
        (len(plan.experiments), "experiment"),
        (len(plan.objects), "object"),
    )
    changed = " and ".join(counted(*each) for each in counts if each[0])
    problems = counted(len(plan.problems), "problem") if plan.problems else ""
    return ", ".join(filter(None, [problems, changed and f"{changed} to change"])) or (
        "nothing to roll out" if plan.notes else "no changes"
    )


def headline(service: ServicePlan) -> str:
    revisions = " \N{RIGHTWARDS ARROW} ".join(filter(None, [service.replaces, service.revision]))
    return f"{service.change} {revisions}".rstrip()


def cost(service: ServicePlan) -> str:
    groups = counted(service.peak_groups, "group") if service.peak_groups else ""
    peak = ", ".join(filter(None, [groups, counted(service.peak_pods, "pod"), str(service.peak)]))
    least = f" Takes at least {format_duration(service.least_seconds)}, plus pod starts."
    size = service.assumed_replicas
    assumed = "" if size is None else f"Assumes a size of {size}; autoscaling sets the real one. "
    if service.runs_on_nodes:
        assumed = f"Assumes {counted(size or 0, 'node')}; the cluster has the real number. "
    pods = max((stage.experiment_pods for stage in service.stages), default=0)
    extra = ", ".join(filter(None, [counted(pods, "pod"), str(service.experiment_peak)]))
    apart = f" An experiment adds up to {extra}, outside the budget." if pods else ""
    roles = "; ".join(
        ", ".join(filter(None, [f"{x.peak_pods} {x.name or _NO_ROLE}", str(x.peak)]))
        for x in service.roles
    )
    peak += f" (by role: {roles})" if roles else ""
    return f"{assumed}Peaks at {peak}.{apart}{least if service.least_seconds else ''}"


def rows(service: ServicePlan) -> list[tuple[str, ...]]:
    return [(str(index + 1), *_cells(service, index)) for index in range(len(service.stages))]


def pods_by_role(service: ServicePlan, index: int) -> dict[str, Mix]:
    """At one of its stages."""
    stage = service.stages[index]
    whole = Mix(stage.old - stage.baseline, stage.new, stage.baseline)
    return {role.name: role.stages[index] for role in service.roles} or {"": whole}


def _cells(service: ServicePlan, index: int) -> tuple[str, ...]:
    stage, pods = service.stages[index], pods_by_role(service, index)
    stable, new, copies = (
        ", ".join(f"{mix[side]} {name}".rstrip() for name, mix in pods.items() if mix[side]) or "0"
        for side in range(len(Mix()))
    )
    header = " + a header" if stage.header else ""
    mirror = f" + {stage.mirror}% mirrored" if stage.mirror else ""
    baseline = f" + {copies} baseline" if stage.baseline else ""
    apart = f" ({counted(stage.experiment_pods, 'pod')} apart)" if stage.experiment_pods else ""
    tried = f" + {stage.experiment_traffic}% in the experiment" if stage.experiment_traffic else ""
    nodes = ",".join(f"{name}={value}" for name, value in stage.nodes)
    nodes = nodes and f"nodes with {nodes}"
    return (
        f"{nodes or f'{stage.traffic}%'}{header}{mirror}{tried}",
        new,
        f"{stable}{baseline}",
        ", ".join(gate + apart * gate.endswith("the experiment") for gate in stage.gates),
    )


def service_patches(service: ServicePlan) -> Iterator[str]:
    for number, step in enumerate(service.patches, 1):
        if service.stages:
            yield f"# stage {number}"
        yield from patch_lines(step)


def patch_lines(changes: Iterable[Change]) -> Iterator[str]:
    for change in changes:
        yield one_line(f"{change.verb} {change.target}")
        yield from (f"  {json.dumps(operation)}" for operation in change.operations)
