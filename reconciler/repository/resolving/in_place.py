"""A service whose workload is updated in place: its policy, and what such a kind cannot do."""

from collections.abc import Iterator
from fractions import Fraction

from reconciler.core.errors import Invalid, Problem
from reconciler.core.objects import Manifest, dig, marked
from reconciler.declarations.entry import Entry
from reconciler.repository.resolving.overrides import PolicyOverrides
from reconciler.spec import reloader
from reconciler.spec.policy import Policy
from reconciler.spec.resolved import Service
from reconciler.spec.scalars import Amount
from reconciler.spec.schema import Location, fault
from reconciler.spec.service import ServiceDocument
from reconciler.workloads import IN_PLACE
from reconciler.workloads.in_place import InPlaceKind

ASSUMED_NODES = 10  # only the cluster knows, so a plan is made for this many

Faults = Iterator[tuple[Location, str]]


def paced_in_place(workload: Entry, policy: Policy, said: set[str]) -> Policy:
    """`said` are the fields that the service or its policy chose.

    A step is the workload's own `maxUnavailable`. A DaemonSet's policy may choose another. A
    StatefulSet's may not, since a shared policy knows nothing of its quorum.
    """
    at = ("spec", "updateStrategy", "rollingUpdate", "maxUnavailable")
    try:
        most = Amount.parse(dig(workload.document.value, *at, default=1))
    except ValueError as error:
        raise Invalid(fault(workload.document, at, str(error))) from None
    changes: dict[str, object] = {}
    if "strategy" not in said or policy.strategy == "resourceUtil":
        changes["strategy"] = "inPlace"
    is_stateful = IN_PLACE[workload.key.kind].is_stateful
    if is_stateful or "surge" not in said:
        changes["surge"] = most if most.number else Amount(Fraction(1))
    if is_stateful:
        changes["rollback_surge"] = None
    return policy.model_copy(update=changes)


def without_reloaders(settings: Manifest | None) -> Manifest | None:
    """Those tools would replace its pods past the gates. `restartOn` does their job."""
    if settings and settings["kind"] in IN_PLACE:
        return marked(settings, {}, dict.fromkeys(reloader.ANNOTATIONS))
    return settings


def check_kind(service: Service, entry: Entry, tailoring: PolicyOverrides) -> None:
    problems: list[Problem] = [tailoring.blame(*each) for each in _in_policy(service)]
    if isinstance(kind := service.kind, InPlaceKind):
        found = _in_document(service, kind, entry)
        problems += (fault(entry.document, ("spec", *at), text) for at, text in found)
    if problems:
        raise Invalid(*problems)


def _in_policy(service: Service) -> Faults:
    policy, kind = service.policy, service.kind
    for index, stage in enumerate(policy.stages):
        if stage.nodes and not kind.runs_on_nodes:
            yield ("stages", index, "nodes"), f"is for a DaemonSet, and this is a {kind.kind}"
    if not isinstance(kind, InPlaceKind):
        if policy.strategy == "inPlace":
            yield ("strategy",), f"a {kind.kind} is not updated in place; use resourceUtil"
        return
    no_surge = f"a {kind.kind} has no room for a spare pod"
    if policy.strategy == "availability":
        yield ("strategy",), f"{no_surge}; use inPlace, here or in the service's overrides"
    if policy.strategy == "recreate":
        yield ("strategy",), f"a {kind.kind} makes each pod again at once; use inPlace"
    for index, stage in enumerate(policy.stages):
        for field in ("baseline", "experiment"):
            if getattr(stage, field):
                yield ("stages", index, field), f"{no_surge}, which this needs; remove it"
        if stage.traffic is not None and stage.replicas:
            advice = f"a {kind.kind}'s traffic follows its pods; remove traffic or replicas"
            yield ("stages", index, "traffic"), advice


def _in_document(service: Service, kind: InPlaceKind, entry: Entry) -> Faults:
    body, key = entry.model_as(ServiceDocument).spec, service.workload_key
    for field in ("replicas", "autoscaling") if kind.runs_on_nodes else ():
        if getattr(body, field) is not None:
            yield (field,), f"a {kind.kind} has one pod on each of its nodes; remove this"
    if service.autoscaling and service.autoscaling.uses_activator:
        advice = "set min to 1 or more, and read the load from pods or prometheus"
        yield ("autoscaling",), f"the activator cannot start a {kind.kind}'s pods; {advice}"
    if service.adopt and service.adopt.key(service.namespace) != key:
        yield ("adopt", "from"), f"it can adopt only {key} itself; write `adopt: true`"
    # Ours select only the revisions that have traffic, and no pod that drains.
    governing = dig(service.workload, "spec", "serviceName")
    why = f"the Service {governing} gives the pods of {key} their DNS names, and must list them all"
    if service.ports and governing == service.name:
        yield ("ports",), f"{why}; remove the ports, or give this service another name"
    if governing in body.other_services:
        yield ("otherServices",), f"{why}; remove it from here"
