"""Whether each revision's InferencePool can take requests.

A pool opens once its endpoint picker is ready and a gateway has accepted it. Until then, and
whenever the picker is down, its revision is unreachable: the rollout gives it no traffic, and runs
into its deadline.

A pool of the user's own may be serving already, and it selects the pods of every revision. The
stable revision then gets a copy too, and takes over from it before another revision has any pod.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.service_rollout import State
from reconciler.core import labels
from reconciler.core.names import picker_name, revision_name
from reconciler.core.objects import Manifest, dig, mappings
from reconciler.core.text import one_line
from reconciler.kube.errors import Refused
from reconciler.kube.pods import trim_pod
from reconciler.render.revision import Revision
from reconciler.rollout.observed import Observed
from reconciler.spec.inference_pool import (
    POOL_API_VERSION,
    POOL_KIND,
    picker_keys,
    pool_key,
)
from reconciler.spec.resolved import Service
from reconciler.workloads import WORKLOADS


class ObservedPools(NamedTuple):
    revisions: dict[str, Revision]
    observed: Observed
    takes_over: bool = False  # the user's own pool may still get requests


async def observe_pools(
    cluster: Cluster,
    service: Service,
    stable: str,
    revisions: dict[str, Revision],
    observed: Observed,
    *,
    is_routed: bool,
) -> ObservedPools:
    """Until `is_routed`, no route names a pool, so no gateway can accept one."""
    if not (service.pool or any(each.pool for each in revisions.values())):
        return ObservedPools(revisions, observed)
    revisions, takes_over = dict(revisions), False
    running = revisions.get(stable)
    if not (running and running.pool) or running.awaits_pool:
        takes_over = await _has_original(cluster, service)
        if running:  # it follows Git until it opens, so that a fix reaches its picker
            pool = service.pool if takes_over or stable == service.revision else None
            revisions[stable] = replace(running, pool=pool, awaits_pool=bool(pool))
    for name, revision in revisions.items():
        if not revision.pool:
            continue
        pods, trouble = observed[name], await _why_no_picker(cluster, service, name)
        if revision.awaits_pool:
            trouble = trouble or (_why_unaccepted(cluster, service, name) if is_routed else "")
            is_short = takes_over and pods.listed < pods.wanted and not stable
            revisions[name] = replace(revision, awaits_pool=bool(trouble) or is_short)
            is_down = revisions[name].awaits_pool and name != stable
        else:
            is_down = bool(trouble) and not revision.pool.fails_open
        if name in observed.revisions:
            # While pods load, a picker that is merely starting too is no news.
            told = pods.trouble or (trouble if pods.ready or ": " in trouble else "")
            observed = observed.with_pods(name, replace(pods, unreachable=is_down, trouble=told))
    if takes_over and running and revisions[stable].awaits_pool:
        held = replace(observed[service.revision], trouble=observed[stable].trouble)
        observed = replace(observed.with_pods(service.revision, held), named=frozenset([stable]))
    return ObservedPools(revisions, observed, takes_over)


def original_may_serve(
    service: Service, accepted: Service | None, state: State | None, now: float
) -> bool:
    """Of a Healthy service. A response streams through the picker, so that outlasts a drain."""
    if not (state and state.journal) or _is_awaited(state.revisions, state.progress.stable):
        return True
    # It may still be Healthy from before the commit that named the pool.
    if not accepted or accepted.pool_ref != service.pool_ref:
        return True
    if accepted.revision != state.progress.stable:
        return True
    since = datetime.fromisoformat(state.journal[-1].time).timestamp()
    return now - since < service.policy.drain_timeout


def note_on_pool(revisions: Mapping[str, Revision], stable: str, observed: Observed) -> str:
    """For the status, while the stable revision serves in the way that it did before."""
    if not _is_awaited(revisions, stable):
        return ""
    return ": ".join(filter(None, [f"{stable} has yet to use its pool", observed[stable].trouble]))


def _is_awaited(revisions: Mapping[str, Revision], name: str) -> bool:
    return name in revisions and revisions[name].awaits_pool


async def _has_original(cluster: Cluster, service: Service) -> bool:
    if service.pool and (ref := service.pool_ref):
        with suppress(Refused):  # the write of a copy says so
            return bool(
                await cluster.read(POOL_API_VERSION, POOL_KIND, service.namespace, ref.name)
            )
    return False


async def _why_no_picker(cluster: Cluster, service: Service, revision: str) -> str:
    """One endpoint is enough: of pickers that elect a leader, only the leader is ever ready."""
    name = picker_name(service.name, revision)
    slices = (x for x in cluster.pods.group(service.key) if x["kind"] == "EndpointSlice")
    if any(each["service"] == name and each["ready"] for each in slices):
        return ""
    # No informer has its pods, as they lack the service's label.
    pods = await cluster.pods_with(service.namespace, {labels.PICKER: name})
    causes = sorted(filter(None, (trim_pod(pod)["summary"]["trouble"] for pod in pods)))
    deployment = cluster.owned.get(picker_keys(service.namespace, name)[1])
    if failure := deployment and WORKLOADS["Deployment"].creation_failure(deployment):
        causes.insert(0, _words(failure))
    return ": ".join([f"the endpoint picker {name} is not ready", *causes[:1]])


def _why_unaccepted(cluster: Cluster, service: Service, revision: str) -> str:
    key = pool_key(service.namespace, revision_name(service.name, revision))
    verdicts = [
        (dig(parent, "parentRef", "name"), each)
        for parent in mappings(dig(cluster.owned.get(key), "status", "parents"))
        for each in mappings(parent.get("conditions"))
        if each.get("type") in ("Accepted", "ResolvedRefs")
    ]
    for gateway, each in verdicts:
        if each.get("status") == "False":
            return f"gateway {gateway} refuses {key}: {_words(each)}"
    is_accepted = any((x["type"], x.get("status")) == ("Accepted", "True") for _, x in verdicts)
    return "" if is_accepted else f"no gateway has accepted {key} yet"


def _words(condition: Manifest) -> str:
    return one_line(f"{condition.get('reason')} {condition.get('message', '')}".strip(), 400)
