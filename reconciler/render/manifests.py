"""The objects that a service should have at one step, and its Kubernetes Services among them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from reconciler.core import labels, objects
from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.header_mirror import NO_HEADER_MIRROR
from reconciler.core.names import revision_name, tag_name
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.draining.marks import IN_SERVICE
from reconciler.render import entrance, roles
from reconciler.render.attached import inheriting
from reconciler.render.comparison_service import comparison_names
from reconciler.render.layout import Layout
from reconciler.render.other_services import other_services
from reconciler.render.pools import POOL_TEMPLATE, template_names
from reconciler.render.proxying import marked
from reconciler.render.revision import (
    selector,
)
from reconciler.render.routes import route_names
from reconciler.render.scraping import scraped_once
from reconciler.render.variables import rendered, revision_names, service_names
from reconciler.render.workloads import freeze, workloads
from reconciler.spec.resolved import Service
from reconciler.workloads import READABLE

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
            names = revision_names(service, name, revision, layout.replicas.get(name, 0), role)
            names["selector"] |= IN_SERVICE
            names["ports"] = [port.model_dump(exclude_none=True) for port in own.ports]
            # A monitor finds the pods that serve through another Service already.
            unmonitored = dict.fromkeys(service.monitored if own.serves and revision.ports else ())
            for each in rendered(service, "revision-service.yaml", name, revision=names):
                yield objects.marked(each, unmonitored | {labels.ROLE: role}, {})


def _entrances(service: Service, layout: Layout) -> list[Manifest]:
    revisions = [
        revision_names(service, name, revision, layout.replicas.get(name, 0))
        for name, revision in layout.revisions.items()
        if revision.ports
    ]
    if not revisions:
        return []
    made: dict[ObjectKey, Manifest] = {}

    def add(template: str, of_revision: str, /, **names: Any) -> None:
        for manifest in rendered(service, template, of_revision, **names):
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
    for route in route_names(service, layout, revisions):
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
        for route in route_names(service, alone, tagged, name):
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
            selector = roles.pool_selector(own["spec"]["selector"], layout.revisions[name])
            names = template_names(service, layout, name, selector)
            for manifest in rendered(service, POOL_TEMPLATE, "", **names):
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


def _entrance_names(service: Service, selected: str, ports: list[Manifest]) -> Manifest:
    def with_node_port(port: Manifest) -> Manifest:
        number = service.node_ports.get(port.get("name", ""))
        return port | {"nodePort": number} if number else port

    return service_names(service) | {
        "selector": selector(service, selected),
        "ports": list(map(with_node_port, ports)),
        "annotations": service.exposure.annotations,
        "spec": service.exposure.spec,
    }
