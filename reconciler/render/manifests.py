"""The objects that a service should have at one step."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from reconciler.core import labels, objects
from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.header_mirror import NO_HEADER_MIRROR
from reconciler.core.names import is_variant, part_name, revision_name, suffixed, tag_name
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.draining.marks import IN_SERVICE, resized
from reconciler.render import entrance, groups, roles
from reconciler.render.attached import inheriting
from reconciler.render.comparison_service import comparison_names
from reconciler.render.layout import Layout
from reconciler.render.other_services import other_services
from reconciler.render.pools import POOL_TEMPLATE, pooled_ports, template_names
from reconciler.render.proxying import marked
from reconciler.render.revision import (
    Revision,
    frozen_pool,
    pod_template,
    revision_in,
    selector,
    staying,
)
from reconciler.render.scraping import scraped_once
from reconciler.routers.base import H2C
from reconciler.routers.common.abilities import router_template
from reconciler.spec.inference_pool import POOL_GROUP, POOL_KIND
from reconciler.spec.resolved import Service
from reconciler.spec.service import Port, Route
from reconciler.templating.engine import render
from reconciler.templating.files import built_in_templates
from reconciler.workloads import IN_PLACE, READABLE
from reconciler.workloads.in_place import Update, template_revision

SERVICE_TEMPLATES = ("revision-service.yaml", "service.yaml", "preview-service.yaml")
WORKLOAD_TEMPLATES = (
    *(kind.template_file for kind in READABLE.values()),
    *SERVICE_TEMPLATES,
    POOL_TEMPLATE,
)


def settled_layout(service: Service) -> Layout:
    only = service.revision
    layout = Layout({only: freeze(service)}, {only: service.replicas}, {only: 100}, only, only)
    return replace(
        layout, tags={tag: to for tag, to in service.tagged_revisions.items() if to == only}
    )


def midway_layout(service: Service, others: Sequence[str]) -> Layout:
    """As it might be during a rollout: each of the revisions `others` has a pod and 10%."""
    stable = service.revision
    return Layout(
        {name: freeze(service.but(revision=name)) for name in (stable, *others)},
        {stable: service.replicas, **dict.fromkeys(others, 1)},
        {stable: 100 - 10 * len(others), **dict.fromkeys(others, 10)},
        "",
        stable,
        candidate=others[-1],
    )


def is_template(name: str) -> bool:
    return name in WORKLOAD_TEMPLATES or (name.startswith("routers/") and name.endswith(".yaml"))


def freeze(service: Service) -> Revision:
    def final(role: str) -> Manifest:
        pod = pod_template(service, role)
        if role:
            pod = roles.pooled(roles.wired(pod, service.revision, role, service.roles), service)
        deployment = _deployment(service, service.revision, Revision(pod, service.ports), 0, role)
        return dict(deployment["spec"]["template"])

    draft = Revision({}, service.ports, pool=frozen_pool(service))
    if service.kind.kind in IN_PLACE:
        made = _in_place(service, Revision(pod_template(service)), Update(service.revision, 0))
        return replace(draft, template=made["spec"]["template"])
    if service.group:
        made = _leader_worker_set(service, service.revision, groups.drafted(service), 0)
        return replace(revision_in(made, service.ports), pool=draft.pool)
    if service.roles:
        templates = {role: final(role) for role in service.roles}
        return roles.with_templates(draft, service.roles, templates)
    return replace(draft, template=final(""))


def workloads(service: Service, layout: Layout) -> Iterator[Manifest]:
    if service.kind.kind in IN_PLACE:
        update = layout.update or _update_at_rest(service, layout)
        made = _in_place(service, layout.revisions[update.revision], update)
        made["spec"]["template"] = layout.revisions[update.revision].template
        yield _marking_a_candidate(made, layout)
        return
    for part in roles.parts(service, layout):
        name, role, revision, wanted, annotations = part
        if is_variant(name) or name == layout.adopted:
            continue  # its experiment runs its pods, or the workload that was there
        replicas = wanted + layout.draining.get(part.name, 0)
        if revision.group:
            made = groups.as_stored(_leader_worker_set(service, name, revision, replicas), revision)
        else:
            made = _deployment(service, name, revision, replicas, role)
            made["spec"]["template"] = revision.template
        deployment = resized(made, replicas, wanted)
        if annotations:
            deployment = objects.marked(deployment, {labels.ROLE: role or None}, annotations)
        yield _marking_a_candidate(deployment, layout)


def _marking_a_candidate(workload: Manifest, layout: Layout) -> Manifest:
    """With this, the stable revision can be told even if the ServiceRollout is lost."""
    if layout.stable not in ("", workload["metadata"]["labels"][labels.REVISION]):
        metadata = workload["metadata"]
        metadata["annotations"] = metadata.get("annotations", {}) | {labels.CANDIDATE: "true"}
    return workload


def _update_at_rest(service: Service, layout: Layout) -> Update:
    """Between two steps, as a plan shows it."""
    if pods := layout.replicas.get(layout.candidate):
        return Update(layout.candidate, service.replicas, max(0, service.replicas - pods))
    return Update(layout.stable or service.revision, service.replicas, 0)


def traffic_objects(service: Service, layout: Layout) -> list[Manifest]:
    """Pools with their pickers, Services, and then the routes that we make."""
    entrances = _entrances(service, layout)
    return [*_pools(service, layout, entrances), *_role_services(service, layout), *entrances]


def _role_services(service: Service, layout: Layout) -> Iterator[Manifest]:
    """By these, a revision's roles call each other."""
    for name, revision in layout.revisions.items():
        for role, own in sorted(revision.roles.items()):
            if not own.ports:
                continue
            names = _revision_names(service, name, revision, layout.replicas.get(name, 0), role)
            names["selector"] |= IN_SERVICE
            names["ports"] = [port.model_dump(exclude_none=True) for port in own.ports]
            # A monitor finds the pods that serve through another Service already.
            unmonitored = dict.fromkeys(service.monitored if own.serves and revision.ports else ())
            for each in _render(service, "revision-service.yaml", name, revision=names):
                yield objects.marked(each, unmonitored | {labels.ROLE: role}, {})


def _entrances(service: Service, layout: Layout) -> list[Manifest]:
    revisions = [
        _revision_names(service, name, revision, layout.replicas.get(name, 0))
        for name, revision in layout.revisions.items()
        if revision.ports
    ]
    if not revisions:
        return []
    made: dict[ObjectKey, Manifest] = {}

    def add(template: str, of_revision: str, /, **names: Any) -> None:
        for manifest in _render(service, template, of_revision, **names):
            if made.setdefault(key := ObjectKey.of(manifest), manifest) != manifest:
                message = (
                    f"{key} is made twice for {service.key}, and differently; "
                    "give its routes the same options, or name it after `route.name`"
                )
                raise Invalid(Problem(Place(f"templates/{template}"), message))

    for each in revisions:
        add("revision-service.yaml", each["hash"], revision=each)
    by_hash, selected = {each["hash"]: each for each in revisions}, entrance.selected(layout)
    busiest = by_hash[layout.busiest]
    add("service.yaml", "", service=_entrance_names(service, selected, busiest["ports"]))
    if service.preview:
        shown = by_hash.get(layout.candidate) or by_hash.get(layout.stable) or busiest
        preview = {"name": service.preview, "selector": shown["selector"], "ports": shown["ports"]}
        add("preview-service.yaml", "", preview=preview)
    made |= other_services(service, layout, made)
    if comparison := service.comparison_service:
        names = comparison_names(service, comparison, layout.revisions, layout.stable)
        add("comparison-service.yaml", "", comparison=names)
    for route in _route_names(service, layout):
        add(route.pop("template"), "", route=route, revisions=revisions)
    for tag, target in layout.tags.items():
        name, tagged = tag_name(service.name, tag), [x for x in revisions if x["hash"] == target]
        names = _entrance_names(service, target, tagged[0]["ports"])
        add("service.yaml", "", service=names | {"name": name})
        # Its route names the revision's own Service, so no selector flips under the gateway.
        only = {target: layout.revisions[target]}
        alone = replace(
            layout, revisions=only, weights={target: 100}, header_mirror=NO_HEADER_MIRROR
        )
        for route in _route_names(service, alone):
            route |= {"name": name, "hosts": [f"{tag}-{host}" for host in route["hosts"]]}
            add(route.pop("template"), "", route=route, revisions=tagged)
    for_activators = (_for_activators(each, layout) for each in made.values())
    serving = (entrance.to_serving_roles(each, layout) for each in for_activators)
    draining = [entrance.without_draining_pods(each, layout) for each in serving]
    return scraped_once(service, layout, inheriting(service, draining))


def all_objects(service: Service, layout: Layout) -> list[Manifest]:
    return [*workloads(service, layout), *traffic_objects(service, layout)]


def _pools(service: Service, layout: Layout, traffic: list[Manifest]) -> Iterator[Manifest]:
    """A pool selects what its revision's Service does, so a pod that drains leaves both."""
    for name in (name for name, revision in layout.revisions.items() if revision.pool):
        key = ObjectKey("", "Service", service.namespace, revision_name(service.name, name))
        for own in (each for each in traffic if ObjectKey.of(each) == key):
            names = template_names(
                service, layout, name, roles.pool_selector(own["spec"]["selector"])
            )
            for manifest in _render(service, POOL_TEMPLATE, "", **names):
                manifest["metadata"]["labels"] |= names["picker"]["selector"]
                yield manifest


def _for_activators(manifest: Manifest, layout: Layout) -> Manifest:
    """They forward only to pods with the service's label, which an experiment's do not have."""
    is_service = (manifest["apiVersion"], manifest["kind"]) == ("v1", "Service")
    if layout.proxying and is_service and dig(manifest, "spec", "selector", labels.SERVICE):
        is_stable = manifest["metadata"]["labels"].get(labels.REVISION) == layout.stable
        return marked(manifest, layout.proxying, _heir(layout) if is_stable else "")
    return manifest


def _heir(layout: Layout) -> str:
    """Who takes the requests that still wait for a stable revision with no pods or traffic left."""
    stable, heir = layout.stable, layout.candidate
    is_spent = not (layout.replicas.get(stable) or stable in layout.tags.values())
    if not (is_spent and layout.weights == {heir: 100}):
        return ""
    return heir if layout.revisions[heir].ports == layout.revisions[stable].ports else ""


def _deployment(
    service: Service, name: str, revision: Revision, replicas: int, role: str
) -> Manifest:
    names = _revision_names(service, name, revision, replicas, role) | {
        "template": revision.template
    }
    required = {
        ("kind",): "Deployment",
        ("metadata", "name"): names["name"],
        ("spec", "replicas"): replicas,
        ("spec", "selector", "matchLabels"): names["selector"],
        ("spec", "template", "metadata", "labels", labels.REVISION): name,
    }
    return _workload(service, names, required)


def _leader_worker_set(service: Service, name: str, revision: Revision, replicas: int) -> Manifest:
    names = groups.template_names(service, name, revision, replicas)
    return _workload(service, names, groups.required(names))


def _workload(service: Service, names: Manifest, required: Mapping[Any, Any]) -> Manifest:
    """`required` are the fields, by their paths, that a repository's own template must keep."""
    kind = READABLE[required["kind",]]
    made = _render(service, kind.template_file, names["hash"], revision=names)
    for path, value in required.items():
        if len(made) != 1 or dig(made[0], *path) != value:
            message = (
                f"must make one {kind.kind}, with {'.'.join(path)} as in the built-in template"
            )
            raise Invalid(Problem(Place(f"templates/{kind.template_file}"), message))
    return made[0]


def _in_place(service: Service, revision: Revision, update: Update) -> Manifest:
    key, file = service.workload_key, service.kind.template_file
    made = _render(
        service,
        file,
        update.revision,
        workload=copy.deepcopy(service.workload),
        revision={"hash": update.revision, "template": revision.template},
        update={"replicas": update.replicas, "partition": update.partition},
    )
    is_ours = len(made) == 1 and template_revision(made[0]) == update.revision
    if not (is_ours and ObjectKey.of(made[0]) == key and dig(made[0], "spec", "updateStrategy")):
        message = f"must make {key}, with its template and updateStrategy as in the built-in one"
        raise Invalid(Problem(Place(f"templates/{file}"), message))
    return made[0]


def _render(owner: Service, template: str, of_revision: str, /, **names: Any) -> list[Manifest]:
    text = (built_in_templates() | owner.templates)[template]
    made = render(text, f"templates/{template}", {"service": _service_names(owner), **names})
    for manifest in made:
        metadata = manifest["metadata"]
        metadata["namespace"] = owner.namespace
        own = metadata.get("labels", {})
        metadata["labels"] = owner.labels | own | selector(owner, of_revision)
        metadata |= staying(owner, metadata.get("annotations"))
    return made


def _service_names(service: Service) -> Manifest:
    return {
        "name": service.name,
        "namespace": service.namespace,
        "strategy": service.policy.strategy,
        "activated": bool(service.autoscaling and service.autoscaling.uses_activator),
    }


def _entrance_names(service: Service, selected: str, ports: list[Manifest]) -> Manifest:
    def with_node_port(port: Manifest) -> Manifest:
        number = service.node_ports.get(port.get("name", ""))
        return port | {"nodePort": number} if number else port

    return _service_names(service) | {
        "selector": selector(service, selected),
        "ports": list(map(with_node_port, ports)),
        "annotations": service.exposure.annotations,
        "spec": service.exposure.spec,
    }


def _revision_names(
    service: Service, name: str, revision: Revision, replicas: int, role: str = ""
) -> Manifest:
    own = {labels.REVISION: name} if is_variant(name) else selector(service, name)
    return {
        "name": revision_name(service.name, part_name(name, role)),
        "hash": name,
        "replicas": replicas,
        "selector": own | {labels.ROLE: role} if role else own,
        "ports": list(_port_names(service, revision.ports)),
    }


def _port_names(service: Service, ports: tuple[Port, ...]) -> Iterator[Manifest]:
    """Some gateways speak HTTP/1.1 to a port that does not say otherwise, even for gRPC."""
    grpc = {_port_of(each, service, ports) for each in service.routes if each.kind == "GRPCRoute"}
    for port in ports:
        names = port.model_dump(exclude_none=True)
        if port.port in grpc and port.protocol == "TCP":
            names.setdefault("appProtocol", H2C)
        yield names


def _route_names(service: Service, layout: Layout) -> Iterator[Manifest]:
    made = 0
    for route in service.routes if layout.is_routed else ():
        made += not route.ref
        gateway = route.gateway and route.gateway.model_dump(exclude_none=True)
        named: list[Manifest] = [
            backend
            for name, weight in _stable_first(layout)
            if (port := _port_of(route, service, layout.revisions[name].ports))
            for backend in _backends(service, layout, name, port, weight)
        ]
        backends = [each for each in named if each["weight"]]
        header_mirror, header, mirror = layout.header_mirror, None, None
        canary = layout.revisions.get(header_mirror.canary)
        if canary and (port := _port_of(route, service, canary.ports)):
            weight = layout.weights.get(header_mirror.canary, 0)
            to_canary = {
                "backend": _backends(service, layout, header_mirror.canary, port, weight)[0]
            }
            if header_mirror.header:
                header = to_canary | {
                    "name": header_mirror.header[0],
                    "value": header_mirror.header[1],
                }
            if header_mirror.mirror:
                mirror = to_canary | {"percent": header_mirror.mirror}
        template = router_template(route)  # the router of a user's own route may have none
        if backends and (template in service.templates or template in built_in_templates()):
            yield {
                "template": template,
                "name": suffixed(service.name, f"route-{made}") if made > 1 else service.name,
                "kind": route.kind or "HTTPRoute",
                "ref": bool(route.ref),
                "gateway": gateway and {"namespace": service.namespace} | gateway,
                "hosts": list(route.hosts),
                "port": max(backends, key=lambda each: each["weight"])["port"],
                "options": route.options,
                "backends": backends,
                "idle": [each for each in named if not each["weight"]],
                "header": header,
                "mirror": mirror,
            }


def _backends(
    service: Service, layout: Layout, name: str, port: int, weight: int
) -> list[Manifest]:
    """A revision that served before it had a pool keeps its Service until the pool is ready."""
    revision = layout.revisions[name]
    own = {"name": revision_name(service.name, name), "hash": name, "port": port, "weight": weight}
    own |= {"group": None, "kind": None}
    if port not in pooled_ports(revision):
        return [own]
    pool = own | {"group": POOL_GROUP, "kind": POOL_KIND}
    return [own, pool | {"weight": 0}] if revision.awaits_pool and name == layout.stable else [pool]


def _stable_first(layout: Layout) -> list[tuple[str, int]]:
    return sorted(
        layout.named_weights.items(), key=lambda item: (item[0] != layout.stable, item[0])
    )


def _port_of(route: Route, service: Service, ports: tuple[Port, ...]) -> int | None:
    """The route's port in one revision, which may have numbered or named it otherwise."""
    wanted = route.port_among(service.ports)
    assert wanted, "checked with the document"
    matches = (
        [port for port in ports if wanted.name and port.name == wanted.name]
        or [port for port in ports if port.port == wanted.port]
        or ports[: wanted == service.ports[0]]
    )
    return matches[0].port if matches else None
