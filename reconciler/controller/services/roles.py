"""Reads the pods of a service's roles as replicas of the size that Git asks for today."""

from collections.abc import Mapping
from dataclasses import replace

from reconciler.api.v1beta1.workload_share import share_of
from reconciler.core.objects import Manifest
from reconciler.core.ownership import revision_of
from reconciler.render.revision import Revision
from reconciler.render.roles import beside
from reconciler.render.workloads import freeze
from reconciler.rollout.budget import Budget
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Progress
from reconciler.rollout.ratio import Ratio, within_budget
from reconciler.spec.resolved import Service
from reconciler.workloads import is_workload


def at_todays_sizes(
    service: Service, revisions: Mapping[str, Revision], observed: Observed
) -> dict[str, Revision]:
    without_roles = sum(pods.wanted for pods in observed.revisions.values() if not pods.roles)
    found = {}
    for name, revision in revisions.items():
        if name == service.revision and service.roles:
            is_whole = revision.roles.keys() == service.roles.keys()
            known = revision.roles if is_whole else {**freeze(service).roles, **revision.roles}
            roles = {
                role: x.model_copy(update={"template": known[role].template})
                for role, x in service.roles.items()
            }
            found[name] = replace(revision, roles=roles)
        else:
            found[name] = beside(revision, service, without_roles)
    return found


def in_replicas(
    service: Service,
    revisions: Mapping[str, Revision],
    progress: Progress,
    observed: Observed,
    live: list[Manifest],
) -> Observed:
    recounted = {}
    for name, pods in observed.revisions.items():
        if name in revisions and (counts := revisions[name].counts):
            ratio = Ratio(counts, service.replicas, progress.stable in ("", name))
            roles = pods.roles or {"": pods}
            share = share_of([x for x in live if is_workload(x) and revision_of(x) == name])
            wanted = share.replicas if share and share.of == ratio.size else ratio.replicas(roles)
            if not share or share.capped or (share.of, share.counts) != (ratio.size, counts):
                recounted[name] = ratio
            folded = replace(ratio.folded(roles, wanted), unreachable=pods.unreachable)
            observed = observed.with_pods(
                name, replace(folded, trouble=folded.trouble or pods.trouble)
            )
    budget = Budget.of(service.policy, service.replicas, back=bool(progress.failure))
    return within_budget(observed, recounted, budget.most_pods)


def readiness_by_role(observed: Observed, revision: str) -> str:
    """Says which role a rollout is waiting for."""
    roles = observed[revision].roles
    if all(pods.serving == pods.wanted for pods in roles.values()):
        return ""
    counts = (f"{name} {x.serving} of {x.wanted}" for name, x in roles.items() if name)
    return (text := ", ".join(counts)) and f"ready: {text}"
