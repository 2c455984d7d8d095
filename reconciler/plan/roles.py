"""A rollout's stages and peak for each role, in its own pods."""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.plan.peak import peak, pods_at
from reconciler.plan.planned_rollout import Mix, PlannedRollout
from reconciler.render.revision import Revision
from reconciler.rollout.resources import Resources
from reconciler.spec.resolved import Service


class RolePlan(NamedTuple):
    name: str  # empty for the pods of a revision without roles
    stages: tuple[Mix, ...]
    peak_pods: int
    peak: Resources


def role_plans(
    way: PlannedRollout, stable: Revision, new: Revision, service: Service
) -> Iterator[RolePlan]:
    if not (stable.roles or new.roles):
        return
    stages = [Mix(each.old - each.baseline, each.new, each.baseline) for each in way.stages]
    for name in sorted({*stable.pod_templates, *new.pod_templates}):
        pods = {mix: pods_at(mix, stable, new, service)[name] for mix in (*way.mixes, *stages)}
        most = peak(way.mixes, stable, new, service, only=name)
        yield RolePlan(name, tuple(pods[mix] for mix in stages), max(map(sum, pods.values())), most)
