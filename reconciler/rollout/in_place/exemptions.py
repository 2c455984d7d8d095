"""Nodes on which an agent was failing before the rollout came, as one that is full.

They say nothing of the new revision. If they counted, one of them would fail every release and
block its rollback. They still get the new revision, in the last step.
"""

from dataclasses import replace

from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Phase, Progress

_MOST = 0.1  # of the nodes; beyond that, the stable revision is at fault


def with_exemptions(progress: Progress, observed: Observed) -> tuple[Progress, Observed]:
    """A StatefulSet has none, since each of its members counts towards a quorum."""
    if not (workload := observed.in_place) or workload.is_stateful:
        return progress, observed
    is_over = progress.report.phase == Phase.HEALTHY and not progress.under_way
    kept = () if is_over else progress.exempt
    names = {x.name for x in workload.instances if x.name in kept and not x.ready}
    # At any other time we may have made that stable pod ourselves.
    if progress.under_way and (progress.stage or progress.trusted):
        failing = {x.name for x in workload.counted if x.failing and x.revision == progress.stable}
        if len(names | failing) <= max(1, _MOST * workload.size) and observed.serving:
            names |= failing
    if not (names or progress.exempt):
        return progress, observed
    instances = tuple(replace(x, exempt=True) if x.name in names else x for x in workload.instances)
    observed = replace(observed, in_place=replace(workload, instances=instances))
    return replace(progress, exempt=tuple(sorted(names))), observed
