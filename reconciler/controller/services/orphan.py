"""A service that has left Git, but whose pods are to go on running without us."""

from dataclasses import replace

import structlog

from reconciler.adoption import record
from reconciler.adoption.workload import own_selector
from reconciler.controller.autoscaling.activator_path import paths
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.pruning.keep import is_marked_to_stay, running_adoption, why_it_stays
from reconciler.controller.service_rollout import (
    KIND,
    Accepted,
    read_accepted,
    read_state,
)
from reconciler.controller.services.adopted import find
from reconciler.core import labels
from reconciler.core.activation import ON
from reconciler.core.names import ledger_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.repository.repository import Repository
from reconciler.spec.experiment import RUN_KIND
from reconciler.spec.inference_pool import POOL_KIND
from reconciler.workloads import WORKLOADS, is_workload

log = structlog.get_logger()

_OF_NO_USE_ALONE = (KIND, RUN_KIND, "Job")
_SELECTORS = {"Service": ("spec", "selector"), POOL_KIND: ("spec", "selector", "matchLabels")}


async def leave_behind(
    cluster: Cluster, repository: Repository, key: ServiceKey
) -> Accepted | None:
    """Lets its objects go if it stays behind, or gives the spec that brings it to rest first."""
    rollout = cluster.rollout(key)
    if not why_it_stays(cluster, repository, key, rollout):
        for live in filter(is_marked_to_stay, cluster.owned.group(key)):
            await cluster.applier.edit(live, record.released(live))
        return None
    running, state = read_accepted(rollout), read_state(rollout)
    is_proxied = any(each.closed or each.mark == ON for each in paths(cluster.live(key)))
    is_draining = any(record.annotation(x, labels.SHRINKING_TO) for x in cluster.owned.group(key))
    is_draining |= bool(state and state.progress.replacement)
    if not (running and state and (len(state.revisions) > 1 or is_proxied or is_draining)):
        await _release(cluster, repository, key)
        return None
    if running.service.autoscaling:  # nothing will wake it
        size = dig(rollout, "spec", "replicas") or 1
        running = replace(running, service=running.service.but(autoscaling=None, replicas=size))
    return running


async def _release(cluster: Cluster, repository: Repository, key: ServiceKey) -> None:
    """What is still ours afterwards is for the removal."""
    adoption = running_adoption(cluster, key, cluster.rollout(key))
    found = await find(cluster, key, adoption) if adoption else None
    workload = found[0] if found else None
    kept = [
        live
        for live in cluster.owned.group(key)
        if live["kind"] not in (*_OF_NO_USE_ALONE, "Pod", "EndpointSlice")
        and live["metadata"]["name"] != ledger_name(key.name)
    ]
    if workload and ObjectKey.of(workload) not in map(ObjectKey.of, kept):
        kept.append(workload)
    if kept:
        log.info("leaving its objects behind", service=str(key))
    sets = (WORKLOADS[each["kind"]] for each in kept if is_workload(each))
    leaders = {name: text for kind in sets for name, text in kind.leader_labels.items()}
    # Workloads go last, as they tell a next try to go on.
    for live in sorted(kept, key=is_workload):
        its_key = ObjectKey.of(live)
        is_declared = repository.declaration_of(its_key) or repository.keeps_workload(its_key)
        let_go = record.made_plain if is_declared else record.released
        steps = selectors_without_us(live, workload, leaders)
        for selector in steps[:-1]:
            live = await cluster.applier.edit(live, _selecting(live, selector))
        edited = let_go(live)
        await cluster.applier.edit(live, _selecting(edited, steps[-1]) if steps else edited)


def selectors_without_us(
    live: Manifest, adopted: Manifest | None, leaders: dict[str, str]
) -> list[dict[str, str]]:
    """What a Service or an InferencePool selects in turn, so that it needs no label from us."""
    path = _SELECTORS.get(live["kind"])
    selector = dig(live, *path, default={}) if path else {}
    if not selector or labels.PICKER in selector:
        return []
    if adopted:  # Nobody will label its new pods. The selector narrows, and then widens.
        theirs = own_selector(adopted) | leaders
        return [selector | theirs, theirs]
    if labels.SERVICE in selector or labels.COMPARISON in selector:  # nor return a withdrawn one
        return [{k: v for k, v in (selector | leaders).items() if k != labels.SERVING}]
    return []


def _selecting(live: Manifest, selector: dict[str, str]) -> Manifest:
    written = {"matchLabels": selector} if live["kind"] == POOL_KIND else selector
    return live | {"spec": live["spec"] | {"selector": written}}
