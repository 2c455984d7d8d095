"""Follows a Service's references, and checks what can only be checked with them."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from reconciler.core import labels
from reconciler.core.errors import Invalid
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.declarations.entry import Entry, Find
from reconciler.declarations.lookup import built_in_policies, policy_key, route_key
from reconciler.declarations.service import Declared
from reconciler.render import manifests
from reconciler.render.pools import POOL_TEMPLATE
from reconciler.render.roles import parts
from reconciler.repository.networking import check_networking
from reconciler.repository.resolving.groups import check_groups, with_checked_workers
from reconciler.repository.resolving.hooks import checked_hooks
from reconciler.repository.resolving.in_place import (
    ASSUMED_NODES,
    check_kind,
    paced_in_place,
    without_reloaders,
)
from reconciler.repository.resolving.inference_pool import check_pool, read_pool
from reconciler.repository.resolving.ingresses import with_ingresses
from reconciler.repository.resolving.other_services import other_services, with_namespace
from reconciler.repository.resolving.overrides import PolicyOverrides
from reconciler.repository.resolving.proxy import resolve_proxy
from reconciler.repository.resolving.roles import resolve_roles
from reconciler.repository.resolving.scaling import resolve_autoscaling, scaling_sources
from reconciler.repository.resolving.stages import check_stages, policy_analyses
from reconciler.repository.resolving.warm_up import resolve_warm_up
from reconciler.repository.workload_settings import paced_as, seconds
from reconciler.routers.base import Claim
from reconciler.routers.common import split, stable_rules
from reconciler.routers.common.abilities import router_template, template_faults
from reconciler.routers.common.claims import claims_of
from reconciler.spec.adoption import Workload
from reconciler.spec.pod_template import check_pod_template
from reconciler.spec.policy import PolicyDocument
from reconciler.spec.prune_marks import confirming_mark, keeping_mark, own_wish
from reconciler.spec.reloader import reloaded_on
from reconciler.spec.resolved import Service, pod_templates
from reconciler.spec.restarts import MAX_WATCHED, Watched
from reconciler.spec.revision import config_references, revision_hash
from reconciler.spec.roles import hashed, main_template, size_of
from reconciler.spec.scalars import MAX_REPLICAS, suggest
from reconciler.spec.schema import Location, fault
from reconciler.spec.service import ServiceBody, ServiceDocument
from reconciler.spec.workload_shapes import shape_faults
from reconciler.workloads import IN_PLACE, READABLE
from reconciler.workloads.base import WorkloadKind
from reconciler.workloads.leader_worker_set import hashed_with_group

_TRIAL_REVISIONS = ("0" * 10, "f" * 10)
_ALL_FIELDS = set(Service.model_fields)  # else each service keeps a set of its own, of 2 KB


def resolve(
    entry: Entry, find: Find, policy_names: Callable[[], list[str]], templates: Mapping[str, str]
) -> Declared:
    body = entry.model_as(ServiceDocument).spec
    namespace, name = entry.key.namespace, entry.key.name
    own_policy = find(policy_key(body.policy))
    if not (policy := own_policy or built_in_policies().get(body.policy)):
        advice = suggest(body.policy, [*policy_names(), *built_in_policies()])
        raise _invalid(entry, ("spec", "policy"), f"no policy is called {body.policy!r}; {advice}")

    workload = _workload(entry, find)
    roles = resolve_roles(entry)
    template = main_template(roles) if roles else _template(workload)
    settings = with_checked_workers(_kind(workload).settings(workload.document.value), workload)
    pods = pod_templates(template, settings, roles)
    pool_ref, pool, pool_entries = read_pool(entry, template, find)
    config = _config(pods | ({"picker": pool.picker_template} if pool else {}), namespace, find)
    tailoring = PolicyOverrides(entry, policy, find)
    tailored, shared = tailoring.policy(), policy.model_as(PolicyDocument).spec
    min_ready_seconds = body.min_ready_seconds
    reloaded: list[Watched] = []
    if body.workload_ref and entry.document.value["kind"] == "Service":  # not a converted one
        is_chosen = own_policy or body.policy != ServiceBody.model_fields["policy"].default
        written = dig(policy.document.value, "spec", default={}) if is_chosen else {}
        said = {name for name, value in written.items() if value is not None}
        paced = paced_in_place if workload.key.kind in IN_PLACE else paced_as
        tailored = paced(workload, tailored, {*said, *body.overrides})
        shared = paced(workload, shared, said)
        if "min_ready_seconds" not in body.model_fields_set:
            min_ready_seconds = seconds(workload, "minReadySeconds")
        if "restart_on" not in body.model_fields_set:
            reloaded = _reloaded(workload, template, config)
    analyses, analysis_entries = policy_analyses(tailored, tailoring, namespace, find)
    autoscaling = resolve_autoscaling(entry, template, find)
    proxy, ports = resolve_proxy(entry, workload, template)
    others = list(other_services(entry, find))
    serving = [role.template for role in roles.values() if role.serves] if roles else [template]
    warm_up = resolve_warm_up(entry, serving, proxy, others)
    service = Service.model_construct(
        _ALL_FIELDS,
        namespace=namespace,
        name=name,
        labels=entry.model_as(ServiceDocument).metadata.labels,
        replicas=autoscaling.assumed if autoscaling else _replicas(body, workload),
        autoscaling=autoscaling,
        revision=revision_hash(
            {"roles": hashed(roles)} if roles else hashed_with_group(template, settings),
            {name: x.content for name, x in config.items()},
            proxy,
            warm_up,
            pool,
        ),
        template=template,
        workload=without_reloaders(settings),
        roles=roles,
        config=tuple(sorted(config)),
        ports=tuple(
            port.model_copy(update={"node_port": None}) if port.node_port else port
            for port in ports
        ),
        routes=body.routes,
        exposure=body.service,
        node_ports={port.name or "": port.node_port for port in body.ports if port.node_port},
        preview=body.preview_service,
        other_services=tuple(map(with_namespace, others)),
        after=body.after,
        adopt=_adopted(entry, workload, find),
        restart_on=tuple(reloaded) or _restart_on(entry, config),
        prune=_is_pruned(entry, workload),
        hooks=checked_hooks(entry, pods),
        min_ready_seconds=min_ready_seconds,
        requests_in_flight=body.requests_in_flight,
        proxy=proxy,
        warm_up=warm_up,
        pool=pool,
        pool_ref=pool_ref,
        policy_name=body.policy,
        policy=tailored,
        analyses=analyses,
        templates=_templates(entry, _kind(workload), templates),
    )
    service = with_ingresses(service, entry, find)
    check_kind(service, entry, tailoring)
    check_groups(service, entry, tailoring)
    check_stages(service, tailoring)
    _check_refs(service, entry, find)
    check_networking(service, entry)
    check_pool(service, entry)
    if service.min_ready_seconds >= service.policy.progress_deadline:
        advice = "must be below the policy's progressDeadline, or no step could end in time"
        raise _invalid(entry, ("spec", "minReadySeconds"), advice)
    used = [entry, workload, *config.values(), *analysis_entries, *filter(None, [own_policy])]
    used += [*others, *pool_entries, *scaling_sources(service, find)]
    paths = frozenset(each.document.path for each in used)
    makes, claims = _rendered(service)
    return Declared(service, entry, workload, config, paths, makes, claims, shared_policy=shared)


def made_by(service: Service) -> frozenset[ObjectKey]:
    return _rendered(service)[0]


def _rendered(service: Service) -> tuple[frozenset[ObjectKey], frozenset[Claim]]:
    """Tries the repository's own templates mid-rollout too, when it would be too late to fail."""
    settled = manifests.settled_layout(service)  # which has tried its Deployment once
    traffic = manifests.traffic_objects(service, settled)
    names = (service.kind.name(service.name, each.name) for each in parts(service, settled))
    keys = [service.kind.key(service.namespace, name) for name in names]
    if service.runs_in_place:
        keys = [service.workload_key]
    keys += map(ObjectKey.of, traffic)
    for count in (1, 2) if service.templates else ():
        midway = manifests.midway_layout(service, _TRIAL_REVISIONS[:count])
        keys += map(ObjectKey.of, manifests.all_objects(service, midway))
    return frozenset(keys), claims_of(traffic)


def pinned(declared: Declared, earlier: Declared, commit: str) -> Declared:
    """The earlier revision, under today's size, policy and routes."""
    earlier = earlier.alone
    then = earlier.service
    ports_suffice = all(route.port_among(then.ports) for route in declared.service.routes)
    routed = declared.service if ports_suffice else then
    routers = {name: text for name, text in routed.templates.items() if name.startswith("routers/")}
    service = declared.service.with_pods_of(then).but(
        revision=then.code,
        routes=routed.routes,
        templates=routers | declared.service.templates,
        pinned_to=commit,
        split_percent=None,
        split_with="",
        tagged_revisions=dict.fromkeys(declared.service.tagged_revisions, then.code),
    )
    makes, claims = _rendered(service)
    declared = replace(declared, makes=makes.union(declared.objects), claims=claims)
    return replace(declared, service=service, config=earlier.config, base=None)


def _invalid(entry: Entry, location: Location, message: str) -> Invalid:
    return Invalid(fault(entry.document, location, message))


def _workload(entry: Entry, find: Find) -> Entry:
    if not (reference := entry.model_as(ServiceDocument).spec.workload_ref):
        return entry
    key = reference.key(entry.key.namespace)
    if not (workload := find(key)):
        raise _invalid(entry, ("spec", "workloadRef"), f"the repository has no {key}; add it")
    return workload


def _is_pruned(entry: Entry, workload: Entry) -> bool:
    """Our annotation on a Deployment speaks of the plain object that it may have been."""
    if (wish := own_wish(entry.document.value)) is not None:
        return wish
    if workload.key.kind in IN_PLACE and own_wish(workload.document.value) is False:
        return False  # it is that very object
    marked = (x.document.value for x in (entry, workload) if own_wish(x.document.value) is None)
    return not any(keeping_mark(each) or confirming_mark(each) for each in marked)


def _adopted(entry: Entry, workload: Entry, find: Find) -> Workload | None:
    if not (adopt := entry.model_as(ServiceDocument).spec.adopt):
        return None
    source: Workload = adopt.workload(entry.key.name, None if workload is entry else workload.key)
    key = source.key(entry.key.namespace)
    if key != workload.key and find(key):
        advice = f"the repository applies {key} too; remove that, or name it in workloadRef"
        raise _invalid(entry, ("spec", "adopt"), advice)
    return source


def _template(workload: Entry) -> Manifest:
    kind, written = _kind(workload), workload.document.value
    if faults := shape_faults(written):
        raise Invalid(*(fault(workload.document, at, text) for at, text in faults))
    location = kind.template_path(written)
    template, in_template = check_pod_template(dig(written, *location), kind.claim_names(written))
    if faults := [*((location + at, text) for at, text in in_template), *kind.faults(written)]:
        raise Invalid(*(fault(workload.document, at, text) for at, text in faults))
    return template


def _kind(workload: Entry) -> WorkloadKind:
    """A Service's own template runs as a Deployment."""
    return READABLE.get(workload.key.kind, READABLE["Deployment"])


def _replicas(body: ServiceBody, workload: Entry) -> int:
    if body.roles:
        return size_of(body.roles)
    if body.replicas is not None:
        return body.replicas
    if _kind(workload).runs_on_nodes:
        return ASSUMED_NODES
    text = str(dig(workload.document.value, "spec", "replicas", default=1))
    if not (text.isascii() and text.isdigit() and len(text) < 9 and int(text) <= MAX_REPLICAS):
        raise _invalid(workload, ("spec", "replicas"), f"must be a number from 0 to {MAX_REPLICAS}")
    return int(text)


def _config(pods: Mapping[str, Manifest], namespace: str, find: Find) -> dict[str, Entry]:
    config = {}
    for reference, _, _ in config_references(*pods.values()):
        kind, name = reference.split("/", 1)
        if entry := find(ObjectKey("", kind, namespace, name)):
            versioned = dig(entry.document.value, "metadata", "annotations", labels.VERSIONED)
            # A Secret with no data of its own is one that a controller fills in.
            if str(versioned).lower() != "false" and (entry.content or kind == "ConfigMap"):
                config[reference] = entry
    return config


def _restart_on(entry: Entry, config: Mapping[str, Entry]) -> tuple[Watched, ...]:
    watched = entry.model_as(ServiceDocument).spec.restart_on
    for index, each in enumerate(watched):
        if str(each) in config:
            advice = f"{each} is in the repository, and rolls out with the code already; remove it"
            raise _invalid(entry, ("spec", "restartOn", index), advice)
    return tuple(sorted(set(watched), key=str))


def _reloaded(workload: Entry, template: Manifest, config: Mapping[str, Entry]) -> list[Watched]:
    watched = [x for x in reloaded_on(workload.document.value, template) if str(x) not in config]
    if len(watched) > MAX_WATCHED:
        advice = f"ask for a restart on more than {MAX_WATCHED} objects; list some in `restartOn`"
        raise _invalid(workload, ("metadata", "annotations"), advice)
    return watched


def _templates(entry: Entry, kind: WorkloadKind, own: Mapping[str, str]) -> dict[str, str]:
    used = [kind.template_file, *manifests.SERVICE_TEMPLATES]
    used += [POOL_TEMPLATE] if entry.model_as(ServiceDocument).spec.inference_pool else []
    for index, route in enumerate(entry.model_as(ServiceDocument).spec.routes):
        for at, advice in template_faults(route, own):
            raise _invalid(entry, ("spec", "routes", index, *at), advice)
        used.append(router_template(route))
    return {name: own[name] for name in used if name in own}


def _check_refs(service: Service, entry: Entry, find: Find) -> None:
    for index, route in enumerate(service.routes):
        own = route.ref and find(route_key(service.namespace, route.ref.kind, route.ref.name))
        if own and not split.names_service(own.document.value, service.key, service.pool_ref):
            advice = f"no backend of {own.key} names {service.name}; add one"
            raise _invalid(entry, ("spec", "routes", index, "ref"), advice)
        if own and (advice := stable_rules.fault_in(own.document.value)):
            raise _invalid(own, ("metadata", "annotations", labels.STABLE_RULES), advice)
