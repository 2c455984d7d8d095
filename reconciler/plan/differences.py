"""What changed about a service. Never a Secret's value."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import compress

from reconciler.core.objects import Manifest
from reconciler.core.text import without_logins
from reconciler.declarations.service import Declared
from reconciler.plan.pools import pool_changes
from reconciler.plan.values import CREDENTIAL, changed_values
from reconciler.spec.resolved import Service, containers
from reconciler.spec.service import ServiceDocument
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET

_TO = "\N{RIGHTWARDS ARROW}"
_MOST_NAMED = 8
_SHOWN = ("ports", "routes", "after", "hooks", "minReadySeconds", "labels")


def differences(before: Declared, after: Declared) -> Iterator[str]:
    old, new = before.service, after.service
    if old.code == new.code and old.revision != new.revision:
        yield "restarts the same code" if new.stamps else "takes a restart back"
        if (
            old.tagged_revisions.keys() == new.tagged_revisions.keys()
        ):  # they follow their revisions
            old = old.but(tagged_revisions=new.tagged_revisions)
    if old.restart_on != new.restart_on:
        yield f"restarts on a change of {_listed(list(map(str, new.restart_on))) or 'nothing'}"
    yield from _templates(old.pod_templates, new.pod_templates)
    if old.group or new.group:
        yield from _groups(old, new)
    for name in sorted(old.roles.keys() & new.roles.keys()):
        was, now = (
            x.roles[name].model_dump(include={"ports", "serves"}, mode="json", exclude_none=True)
            for x in (old, new)
        )
        yield from (f"{name}: {line}" for line in changed_values(was, now))
    sidecars = {"proxy": (old.proxy, new.proxy), "warm-up": (old.warm_up, new.warm_up)}
    for sidecar, (had, has) in sidecars.items():
        if had != has:
            yield f"{'removes' if not has else 'changes' if had else 'adds'} its {sidecar}"
    yield from pool_changes(old.pool, new.pool)
    for name in sorted({*old.config, *new.config}):
        was, now = (_entries(each.config_content.get(name, {})) for each in (before, after))
        lines = changed_values(was, now, hidden=not name.startswith("ConfigMap/"))
        yield from (f"configuration {name}: {line}" for line in lines)
    yield from _size(old, new)
    if old.policy_name != new.policy_name:
        yield f"policy {old.policy_name} {_TO} {new.policy_name}"
    elif changes := list(_policy(before, after)):
        yield f"policy {new.policy_name}: {_listed(changes)}"
    yield from override_changes(before, after)
    if old.pinned_to != new.pinned_to:
        yield f"pinned to {new.pinned_to[:10]}" if new.pinned_to else "no longer pinned"
    if new.split_percent is not None and (old.revision, old.split_percent) != (
        new.revision,
        new.split_percent,
    ):
        start = (
            f"{old.split_percent}% {_TO} "
            if old.revision == new.revision and old.split_with
            else ""
        )
        yield f"stays at {start}{new.split_percent}% beside {new.split_with}"
    elif old.split_with and not new.split_with:
        yield "ends its split"
    if old.prune != new.prune:
        yield f"will {'be deleted' if new.prune else 'go on running'} when it leaves Git"
    if old.adopt and old.adopt != new.adopt:
        yield "changes its adopt, which leaves alone what it has taken over"
    yield from _services(old, new)
    yield from changed_values(*({field: x.stored[field] for field in _SHOWN} for x in (old, new)))
    fields = ("tags", "analyses", "templates")  # a provider's settings may hold any credential
    changed = (
        old.tagged_revisions != new.tagged_revisions,
        old.analyses != new.analyses,
        old.templates != new.templates,
    )
    if others := list(compress(fields, changed)):
        yield f"changes its {_listed(others)}"


def _services(old: Service, new: Service) -> Iterator[str]:
    was, now = (x.stored["exposure"] | {"nodePort": x.node_ports} for x in (old, new))
    yield from (f"Service {new.name}: {line}" for line in changed_values(was, now))
    if old.preview != new.preview:
        yield f"previewService {old.preview or 'unset'} {_TO} {new.preview or 'unset'}"


def _size(old: Service, new: Service) -> Iterator[str]:
    if not (old.autoscaling and new.autoscaling):
        if (before := _sizing(old)) != (after := _sizing(new)):
            yield f"replicas {before} {_TO} {after}"
        return
    was, now = old.stored["autoscaling"], new.stored["autoscaling"]
    changes = [
        # A source may hold a header or a password.
        field if field == "source" else f"{field} {_shown(was, field)} {_TO} {_shown(now, field)}"
        for field in _changed(was, now)
    ]
    if changes:
        yield f"autoscaling: {_listed(changes)}"


def _sizing(service: Service) -> str:
    if service.roles:
        return " and ".join(f"{role.replicas} {name}" for name, role in service.roles.items())
    if not (settings := service.autoscaling):
        return str(service.replicas)
    end = f"to {settings.max}" if settings.max else "up"
    return f"autoscaled from {settings.min} {end}"


def _shown(fields: Manifest, name: str) -> str:
    return str(fields.get(name, "unset")).removesuffix(".0")


def _groups(old: Service, new: Service) -> Iterator[str]:
    if not (old.group and new.group):
        yield f"runs as a {new.kind.kind}, in place of a {old.kind.kind}"
        return
    was, now = (LEADER_WORKER_SET.with_workers(each, {}) for each in (old.group, new.group))
    yield from (f"groups: {line}" for line in changed_values(was, now))


def _templates(old: dict[str, Manifest], new: dict[str, Manifest]) -> Iterator[str]:
    for name, template in new.items():
        added = (f"image {each['image']}, in new pods" for each in containers(template))
        lines = _template(old[name], template) if name in old else added
        yield from (f"{name}: {line}" if name else line for line in lines)
    yield from (f"removes the pods of {name or 'its template'}" for name in old if name not in new)


def _template(old: Manifest, new: Manifest) -> Iterator[str]:
    images = {each["name"]: each["image"] for each in containers(old)}
    for container in containers(new):
        if (was := images.get(container["name"])) is None:
            yield f"image {container['image']}, in the new container {container['name']}"
        elif was != container["image"]:
            yield f"image {was} {_TO} {container['image']}"
    kept = images.keys() & {each["name"] for each in containers(new)}
    lines = changed_values(*(_without_images(each, kept) for each in (old, new)))
    yield from (f"pod template: {line.removeprefix('spec.')}" for line in lines)


def _without_images(template: Manifest, names: set[str]) -> Manifest:
    template = deepcopy(template)
    for container in containers(template):
        if container["name"] in names:
            del container["image"]
    return template


def override_changes(before: Declared | None, after: Declared) -> Iterator[str]:
    """What the service changes about its policy. Without `before`, all of it."""
    old = before.service if before else after.service.but(policy=after.shared_policy)
    written, wanted = overrides(before), overrides(after)
    if fields := _changed(written, wanted):
        changes = _policy_fields(old.stored["policy"], after.service.stored["policy"], fields)
        yield f"overrides: {_listed(list(changes))}"
    was, now = _arguments(before), _arguments(after)
    if names := _changed(was, now):
        changes = (
            x if CREDENTIAL.search(x) else f"{x} {was.get(x, 'unset')} {_TO} {now.get(x, 'unset')}"
            for x in names
        )
        yield without_logins(f"arguments: {_listed(list(changes))}")


def overrides(declared: Declared | None) -> Manifest:
    written = declared and declared.entry.model
    return written.spec.overrides if isinstance(written, ServiceDocument) else {}


def _arguments(declared: Declared | None) -> dict[str, str | None]:
    written = declared and declared.entry.model
    args = written.spec.args if isinstance(written, ServiceDocument) else ()
    return {x.name: f"Secret {x.secret.name}/{x.secret.key}" if x.secret else x.text for x in args}


def _policy(before: Declared, after: Declared) -> Iterator[str]:
    old, new = before.service, after.service
    if _arguments(before) != _arguments(after):  # they are filled into the stages
        old, new = (each.service.but(policy=each.shared_policy) for each in (before, after))
    was, now = old.stored["policy"], new.stored["policy"]
    own = {*overrides(before), *overrides(after)}
    return _policy_fields(was, now, [field for field in _changed(was, now) if field not in own])


def _policy_fields(was: Manifest, now: Manifest, fields: list[str]) -> Iterator[str]:
    for field in fields:
        if any(isinstance(each.get(field), list | dict) for each in (was, now)):
            yield field  # it may hold a header or a password
        else:
            yield f"{field} {was.get(field, 'unset')} {_TO} {now.get(field, 'unset')}"


def _changed(was: Manifest, now: Manifest) -> list[str]:
    return sorted(key for key in {*was, *now} if was.get(key) != now.get(key))


def _entries(content: Manifest) -> Manifest:
    texts = (part for name, part in content.items() if name != "binaryData")
    found = {key: value for part in texts for key, value in part.items()}
    return found | {"binaryData": content.get("binaryData", {})}


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
