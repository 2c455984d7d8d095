"""Turns a decision into what the cluster should hold after this move."""

from dataclasses import dataclass

from reconciler.controller.pods.writes import PodWrites, slices_for
from reconciler.controller.services.in_place import leaving_pods, with_update
from reconciler.controller.services.observe import ReconcileInputs
from reconciler.controller.services.roles import readiness_by_role
from reconciler.core.objects import Manifest
from reconciler.render.layout import Layout
from reconciler.rollout.attempt import Decision
from reconciler.rollout.checks import evidence
from reconciler.rollout.emergency import retiring_revisions
from reconciler.rollout.progress import Phase, Progress


@dataclass(frozen=True)
class Move:
    decision: Decision
    layout: Layout  # from which `render/` makes the workloads, Services and routes
    pods: PodWrites
    detail: str  # for the ServiceRollout; it changes too often to be committed

    @property
    def progress(self) -> Progress:
        return self.decision.progress

    @property
    def is_healthy(self) -> bool:
        return self.progress.report.phase == Phase.HEALTHY


def render(inputs: ReconcileInputs, decision: Decision) -> Move:
    layout, drains = inputs.layout(decision.progress, decision.scale), inputs.drains
    progress, workload, deletions = decision.progress, inputs.observed.in_place, list[Manifest]()
    if progress.suspended:
        drains.suspend()
    elif workload:
        drained = drains.plan_in_place(
            leaving_pods(progress, workload), retiring_revisions(progress)
        )
        layout, deletions = with_update(
            layout, inputs.service, progress, workload, inputs.live, drained
        )
    else:
        layout = drains.plan(layout, retiring_revisions(progress))
    so_far = (evidence(*each) for each in inputs.intent.verdicts.items() if each[1].message)
    by_role = readiness_by_role(inputs.observed, decision.progress.revision)
    details = [decision.detail, by_role, drains.detail, *so_far, inputs.sizing.trouble]
    is_routed = not inputs.observed.unrouted and layout.weights == inputs.progress.routed_weights
    slices = slices_for(inputs.service, layout, inputs.live, is_routed=is_routed)
    pods = PodWrites(list(drains.edits()), slices, deletions)
    return Move(decision, layout, pods, "; ".join(filter(None, details)))
