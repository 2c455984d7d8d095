"""Compares two states of a repository, and lists every stage that the change would take.

This is what a reviewer sees in a pull request. The stages come from running the controller's own
decisions against a simulated cluster (`rollout.simulation`), so they cannot differ from the real
rollout's rules. No cluster is needed.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from reconciler.core.errors import Problem
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey
from reconciler.declarations.service import Declared
from reconciler.kube.change import Change
from reconciler.plan import patches
from reconciler.plan.assumed import at_assumed_size
from reconciler.plan.attached import attachment_notes
from reconciler.plan.deletions import deletion_notes, fates_of, is_deleted
from reconciler.plan.differences import differences, override_changes, overrides
from reconciler.plan.experiments import ExperimentPlan, experiment_plans
from reconciler.plan.exposure import risks_of_exposing
from reconciler.plan.fetched import fetch_notes
from reconciler.plan.in_place import impossible_changes, workload_changes
from reconciler.plan.peak import outgrown_room, peak, peak_pods, planned_revision
from reconciler.plan.planned_rollout import Kind, PlannedStage, planned_rollout
from reconciler.plan.pools import picker_pods
from reconciler.plan.roles import RolePlan, role_plans
from reconciler.plan.starting_point import KnownHistory, StartingPoint, starting_point
from reconciler.plan.successors import succession_notes
from reconciler.plan.values import changed_in_object
from reconciler.plan.warnings import blind_judges, risks_of_rolling, weakened_gates
from reconciler.render.attached import attached_to, by_target
from reconciler.render.roles import beside, keeps_its_sizes
from reconciler.repository.claimants import Claimants
from reconciler.repository.pruning import Fate, Verb
from reconciler.repository.repository import Repository
from reconciler.repository.unread import Unread
from reconciler.rollout.resources import Resources
from reconciler.spec.policy import Policy
from reconciler.workloads import IN_PLACE
from reconciler.workloads.leader_worker_set import GROUP

_AS_IT_RUNS = "with the same pod template nothing restarts, and with another it takes every stage"


@dataclass(frozen=True)
class ServicePlan:
    key: ServiceKey
    change: Literal["create", "rollout", "update", "delete"]
    revision: str = ""
    replaces: str = ""
    what: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    waits: tuple[str, ...] = ()  # gates that belong to no one stage
    stages: tuple[PlannedStage, ...] = ()
    patches: tuple[tuple[Change, ...], ...] = ()  # for each stage, or one set for an update
    roles: tuple[RolePlan, ...] = ()
    peak_pods: int = 0
    peak_groups: int = 0  # of a LeaderWorkerSet, whose stages count groups
    peak: Resources = field(default_factory=Resources)
    experiment_peak: Resources = field(default_factory=Resources)  # of its stages' experiments
    least_seconds: float = 0
    assumed_replicas: int | None = None  # of an autoscaled service, or a DaemonSet
    runs_on_nodes: bool = False


@dataclass(frozen=True)
class Plan:
    services: tuple[ServicePlan, ...]
    objects: tuple[Change, ...]
    policies: dict[str, list[ServiceKey]]  # each changed policy, and every service that it touches
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]
    experiments: tuple[ExperimentPlan, ...] = ()
    fields: dict[ObjectKey, list[str]] = field(default_factory=dict)  # of each patched object


def plan(
    base: Repository,
    head: Repository,
    record: KnownHistory,
    *,
    with_patches: bool,
    replicas: int | None = None,
    unread: Unread | None = None,
    cluster: str = "default",
) -> Plan:
    """`replicas` is the size to assume of autoscaled services."""
    services, attached = [], by_target(head.objects.values())
    policies: dict[str, list[ServiceKey]] = {}
    for key, after in sorted(head.services.items()):
        if _same(base.services.get(key), after):
            continue
        start = starting_point(base, after, record)
        if _same(start.declared, after):
            continue  # a broken file is mended to what runs already
        for rollout in _rollouts(start, after):
            sized = at_assumed_size(*rollout, replicas)
            found = _service_plan(*sized, attached_to(after.service, attached), with_patches)
            services.append(found if start.declared else _with_plain_workload(found, base, after))
        old, new = start.declared and start.declared.service, after.service
        is_shared = start.declared and start.declared.shared_policy != after.shared_policy
        if is_shared and old and old.policy_name == new.policy_name and old.policy != new.policy:
            policies.setdefault(new.policy_name, []).append(key)

    fates = fates_of(base, head, unread or Unread(), record)
    for key in sorted({*base.services, *base.broken} & fates.keys()):
        if fates[key].verb is not Verb.HOLD:
            services.append(_deletion(key, base.services.get(key), fates[key]))
    ours = (
        x for key, x in base.objects.items() if key in head.objects or is_deleted(fates.get(key))
    )
    objects = patches.changes(ours, head.objects.values(), with_operations=with_patches)
    notes = (
        *fetch_notes(base, head),
        *deletion_notes(fates, head, cluster),
        *_notes(base, head),
        *attachment_notes(base, head, objects),
        *succession_notes(base, head),
    )
    experiments = tuple(experiment_plans(base, head, fates))
    problems = (*head.problems, *Claimants(head).conflicts(), *impossible_changes(base, head))
    patched = (each.target for each in objects if each.verb == "patch")
    fields = {key: changed_in_object(base.objects[key], head.objects[key]) for key in patched}
    return Plan(tuple(services), objects, policies, notes, problems, experiments, fields)


def _rollouts(start: StartingPoint, after: Declared) -> Iterator[tuple[StartingPoint, Declared]]:
    """A split of which neither side is stable takes two rollouts."""
    if after.service.split_percent is None:
        if start.stable is None and after.base:  # the controller makes the base stable first
            start = replace(start, stable=after.base)
        yield start, after
        return
    first = after.to_run(start.stable.service.revision if start.stable else "")
    yield start, first
    if first.service.split_percent is None:
        yield StartingPoint(first, first), after.to_run(first.service.revision)


def _same(before: Declared | None, after: Declared) -> bool:
    return before is not None and before.service.fingerprint == after.service.fingerprint


def _service_plan(
    start: StartingPoint, after: Declared, attached: list[Manifest], with_patches: bool
) -> ServicePlan:
    new, kind = after.service, _kind(start, after)
    old = (start.declared or after).service
    serving = old if kind == "resize" else (start.stable or after).service
    resting = old.split_percent if start.declared and old.revision == new.revision else None
    sides = beside(planned_revision(serving), new, serving.replicas), planned_revision(new)
    size_before = new.replicas if keeps_its_sizes(sides[0], new) else old.replicas
    way = planned_rollout(kind, new.policy, size_before, new.replicas, resting, new.split_percent)
    risks = risks_of_rolling(serving, new) if kind in ("staged", "return") and old.replicas else ()
    goes_on = old.revision == new.revision and (kind != "staged" or resting is not None)
    source = start.declared if goes_on or old.split_percent is not None else start.stable
    # A new service's overrides are measured against the policy that it names.
    stricter = (
        old if start.declared or not overrides(after) else new.but(policy=after.shared_policy)
    )
    blind = blind_judges(new) if kind == "staged" else ()
    risks = (*risks, *(outgrown_room(*sides, new) if kind in ("staged", "return") else ()))
    return ServicePlan(
        key=new.key,
        change="update" if kind == "resize" else "rollout" if start.declared else "create",
        revision=new.revision,
        replaces=start.stable.service.revision if start.stable and kind != "resize" else "",
        what=tuple(_what(start, after, kind)),
        warnings=(*weakened_gates(stricter, new), *risks_of_exposing(old, new), *risks, *blind),
        waits=tuple(_waits(start, after, kind)),
        stages=way.stages,
        patches=patches.by_stage(source, after, way.stages, start.stable, attached)
        if with_patches
        else (),
        roles=tuple(role_plans(way, *sides, new)),
        peak_pods=peak_pods(way.mixes, *sides, new),
        peak_groups=max(map(sum, way.mixes)) if any(each.group for each in sides) else 0,
        peak=peak(way.mixes, *sides, new),
        experiment_peak=peak([stage.experiment for stage in way.stages], *sides, new),
        least_seconds=way.least_seconds,
        assumed_replicas=new.replicas if new.autoscaling or new.kind.runs_on_nodes else None,
        runs_on_nodes=new.kind.runs_on_nodes,
    )


def _with_plain_workload(new: ServicePlan, base: Repository, after: Declared) -> ServicePlan:
    key = after.service.workload_key
    if key.kind not in IN_PLACE or key not in base.objects:
        return new
    what = f"takes over the plain {key.kind} {key.name}: {_AS_IT_RUNS}"
    return replace(new, what=(what, *new.what), stages=(), patches=())


def _kind(start: StartingPoint, after: Declared) -> Kind:
    known = (each.service.revision for each in (start.declared, start.stable) if each)
    old, new = start.declared and start.declared.service, after.service
    if old and old.revision == new.revision and old.split_percent not in (None, new.split_percent):
        return "staged"
    if after.service.revision in known:
        return "resize"
    if start.stable is None:
        return "first"
    return "return" if start.trusted else "staged"


def _what(start: StartingPoint, after: Declared, kind: Kind) -> Iterator[str]:
    if after.base and start.stable is after.base and after.service.split_percent is None:
        yield f"first deploys its base, {after.base.service.revision}, which nothing gates"
    if (source := after.service.adopt) and not (start.declared and start.declared.service.adopt):
        yield (
            f"adopts {source.kind} {source.name}, if that runs and no pod of ours does: "
            f"{_AS_IT_RUNS}"
        )
    if kind != "resize":
        yield from picker_pods(after.service)
    if start.declared is None:
        yield from (f"image {image}" for image in after.service.images)
        yield from override_changes(None, after)
        return
    yield from differences(start.declared, after)
    yield from workload_changes(start.declared.service, after.service)
    if kind == "return":
        yield "returns to a recently stable revision, so nothing gates it"
    elif kind == "first":
        gates = "only `after`" if after.service.awaits else "nothing"
        yield f"has no stable revision to protect, so {gates} gates it"
    elif kind == "resize" and start.declared.service.revision != after.service.revision:
        yield "returns to the revision that is still stable, so nothing gates it"


def _waits(start: StartingPoint, after: Declared, kind: Kind) -> Iterator[str]:
    if start.held:
        yield f"until reconciler resume {after.service.key}"
    only_restarts = start.stable is not None and start.stable.service.code == after.service.code
    is_release = not (only_restarts or after.service.pinned_to)
    if kind in ("first", "staged") and is_release and not start.was_stable:
        for timing, _, hook in after.service.hooks.located:
            yield f"the {timing} hook {hook.name}, in one pod apart: {shlex.join(hook.command)}"
    if kind in ("first", "staged") and (seconds := after.service.min_ready_seconds):
        yield f"{seconds}s after each step's pods are ready"
    if kind == "first":
        yield from (f"after {each}" for each in after.service.awaits)
    if kind == "staged":
        yield from _conditional_waits(after.service.policy, is_release)
        if not only_restarts:
            yield from (f"after {each}" for each in after.service.awaits)
        yield from (f"freeze {each}" for each in after.service.policy.freeze)
        for ref in after.service.policy.analysis:
            yield f"analysis {ref.template_name}, in the background"


def _conditional_waits(policy: Policy, is_release: bool) -> Iterator[str]:
    if policy.on_new_revision == "queue":
        yield "for the running rollout, if there is one"
    if policy.approve_after_rollback and is_release:
        yield "for approval, if it follows a rollback"
    if policy.max_concurrent:
        yield f"for its turn, of {policy.max_concurrent} at a time"
    if policy.rollback == "manual":
        yield "for a person, if it fails"


def _deletion(key: ServiceKey, before: Declared | None, fate: Fate) -> ServicePlan:
    replaces = before.service.revision if before else ""
    if fate.verb is Verb.KEEP:
        return ServicePlan(key, "delete", "", replaces, what=("leaves its objects running",))
    unless = ", unless it still runs on what it adopted" if before and before.service.adopt else ""
    warning = f"deletes the service and its pods{unless}"
    waits = ("for approval of its deletion",) if fate.verb is Verb.WAIT else ()
    return ServicePlan(key, "delete", "", replaces, warnings=(warning,), waits=waits)


def _notes(base: Repository, head: Repository) -> Iterator[str]:
    if base.problems:
        yield "The base has problems, so what they hide is taken as changed."
    for key, after in sorted(head.services.items()):
        before = base.services.get(key)
        if (approval := after.approval) and approval != (before and before.approval):
            yield f"Approves stage {approval.stage} of {key} {approval.revision}."
        if (order := after.order) and order != (before and before.order):
            yield f"Orders {key} to {order.action}."
        if before and after.service.pinned_to and _written(before) != _written(after):
            yield f"{key} is pinned, so its new pod template waits until the Pin is deleted."


def _written(declared: Declared) -> object:
    spec = declared.workload.document.value["spec"]
    roles = {k: x.get("template") for k, x in (spec.get("roles") or {}).items()}
    return spec.get("template"), spec.get(GROUP), roles
