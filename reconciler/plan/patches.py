"""The JSON patches between two sets of objects, with no Secret's value in them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from reconciler.core import labels
from reconciler.core.header_mirror import NO_HEADER_MIRROR, HeaderMirrorRouting
from reconciler.core.names import baseline_revision
from reconciler.core.objects import Manifest, ObjectKey
from reconciler.declarations.service import Declared
from reconciler.kube.change import Change
from reconciler.kube.diff import patch_between
from reconciler.plan.planned_rollout import PlannedStage
from reconciler.plan.values import HIDDEN
from reconciler.render import copies
from reconciler.render.attached import with_copies
from reconciler.render.layout import Layout
from reconciler.render.manifests import all_objects, settled_layout
from reconciler.render.revision import config_copies
from reconciler.render.roles import beside, with_templates
from reconciler.repository.settled import converged

_OUR_RECORD = f"/metadata/annotations/{labels.APPLIED.replace('/', '~1')}"


def by_stage(
    before: Declared | None,
    after: Declared,
    stages: Sequence[PlannedStage],
    stable: Declared | None,
    policies: Sequence[Manifest],
) -> tuple[tuple[Change, ...], ...]:
    """What reaches each stage from the one before. The last also clears the old revision away."""
    new = after.service
    end, new_config = settled_layout(new), config_copies(new, after.config_content)
    if before is None:
        return (changes([], [*new_config, *with_copies(new, policies, all_objects(new, end))]),)
    source = stable if stable and before.service.split_with else before
    old = source.service
    start, old_config = settled_layout(old), config_copies(old, source.config_content)
    if running := start.revisions.get(new.revision):  # whose pod template is never edited
        roles = end.revisions[new.revision].roles
        templates = {name: running.roles[name].template for name in roles}
        running = with_templates(running, roles, templates) if roles else running
        end = replace(end, revisions={new.revision: replace(running, ports=new.ports)})

    def layout_at(stage: PlannedStage) -> Layout:
        older = beside(start.revisions[old.revision], new, old.replicas)
        revisions = {old.revision: older, **end.revisions}
        weights = {old.revision: 100 - stage.traffic, new.revision: stage.traffic}
        replicas = {old.revision: stage.old - stage.baseline, new.revision: stage.new}
        if stage.baseline:
            name = baseline_revision(old.revision, new.revision)
            pair = revisions[old.revision], revisions[new.revision]
            revisions[name] = copies.baseline(name, *pair, new.policy.baseline_mode)
            weights |= {name: stage.traffic, old.revision: 100 - 2 * stage.traffic}
            replicas[name] = stage.baseline
        has_either = stage.header or stage.mirror
        return Layout(
            revisions=revisions,
            replicas=replicas,
            header_mirror=HeaderMirrorRouting(new.revision, stage.header, stage.mirror)
            if has_either
            else NO_HEADER_MIRROR,
            weights={name: weight for name, weight in weights.items() if weight},
            selected=old.revision if stage.selects_old else "" if stage.old else new.revision,
            stable=old.revision,
            candidate=new.revision,
            tags={tag: to for tag, to in new.tagged_revisions.items() if to in revisions},
        )

    states = [
        converged(before, source if before.service.split_with else None),
        *([*old_config, *new_config, *all_objects(new, layout_at(each))] for each in stages[:-1]),
        converged(after, stable) if new.split_with else [*new_config, *all_objects(new, end)],
    ]
    guarded = (with_copies(new if at else old, policies, each) for at, each in enumerate(states))
    return tuple(changes(*pair) for pair in pairwise(guarded))


def changes(
    before: Iterable[Manifest], after: Iterable[Manifest], *, with_operations: bool = True
) -> tuple[Change, ...]:
    old = {ObjectKey.of(manifest): manifest for manifest in before}
    found = []
    for manifest in after:
        key = ObjectKey.of(manifest)
        if (was := old.pop(key, None)) != manifest:
            operations = _operations(was, manifest) if with_operations else ()
            found.append(presentable(Change(key, "patch" if was else "create", operations)))
    return (*found, *(Change(key, "delete") for key in old))


def _operations(was: Manifest | None, now: Manifest) -> tuple[Manifest, ...]:
    return tuple(patch_between(was, now)) if was else ({"op": "add", "path": "", "value": now},)


def presentable(change: Change) -> Change:
    """All of a Secret is hidden, since kubectl keeps a copy of its data in an annotation.

    So is what we store of an experiment, whose providers may have logins and headers.
    """
    is_hidden = change.target.kind == "Secret" or change.target.group == labels.GROUP
    operations: list[dict[str, Any]] = [
        operation | {"value": HIDDEN} if is_hidden and "value" in operation else operation
        for operation in change.operations
        if operation["path"] != _OUR_RECORD
    ]
    return Change(change.target, change.verb, tuple(operations))


def as_json(change: Change) -> Manifest:
    _, kind, namespace, name = change.target
    target = {"kind": kind, "namespace": namespace, "name": name}
    return target | {"change": change.verb, "patch": list(change.operations)}
