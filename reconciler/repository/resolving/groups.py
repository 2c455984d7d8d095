"""What is particular to a service whose `workloadRef` names a LeaderWorkerSet."""

from reconciler.core.errors import Invalid, Problem
from reconciler.core.objects import Manifest, dig
from reconciler.declarations.entry import Entry
from reconciler.repository.resolving.overrides import PolicyOverrides
from reconciler.spec.pod_template import check_pod_template
from reconciler.spec.resolved import Service
from reconciler.spec.schema import fault
from reconciler.workloads.base import Faults
from reconciler.workloads.leader_worker_set import GROUP, LEADER_WORKER_SET, is_group

_WORKERS = ("spec", GROUP, "workerTemplate")


def with_checked_workers(settings: Manifest | None, workload: Entry) -> Manifest | None:
    if not (settings and is_group(settings)):
        return settings
    template, faults = check_pod_template(dig(workload.document.value, *_WORKERS))
    if faults:
        raise Invalid(*(fault(workload.document, _WORKERS + at, text) for at, text in faults))
    return LEADER_WORKER_SET.with_workers(settings, template)


def check_groups(service: Service, entry: Entry, tailoring: PolicyOverrides) -> None:
    problems: list[Problem] = [
        fault(entry.document, ("spec", *at), text) for at, text in _in_document(service)
    ]
    for index, stage in enumerate(service.policy.stages):
        if stage.experiment and service.group:
            reason = "it would run leaders without their workers; remove it"
            problems.append(tailoring.blame(("stages", index, "experiment"), reason))
    if problems:
        raise Invalid(*problems)


def _in_document(service: Service) -> Faults:
    if service.group and service.autoscaling and service.autoscaling.uses_activator:
        advice = "set min to 1 or more, and read the load from pods or prometheus"
        yield ("autoscaling",), f"the activator cannot wait for a whole group; {advice}"
    if service.warm_up and dig(service.workload, "spec", "startupPolicy") == "LeaderReady":
        reason = "would wait for the workers, which `startupPolicy: LeaderReady` starts after it"
        yield ("warmUp",), f"{reason}; remove one of the two"
    if service.proxy and dig(service.group, "spec", "podTerminationPolicy") == "Parallel":
        reason = "drains a leader as it ends, and `podTerminationPolicy: Parallel` ends its workers"
        yield ("proxy",), f"{reason}; remove one of the two"
    namesake = LEADER_WORKER_SET.key(*service.key)
    if service.ports and service.adopt and service.adopt.key(service.namespace) == namesake:
        reason = f"{namesake} has a headless Service of this name"
        yield ("adopt",), f"{reason}; name this service after the Service that callers use"
