"""Runs the real decisions against a cluster in which nothing goes wrong, for `plan`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from reconciler.analysis.verdict import AnalysisResult, Verdict
from reconciler.rollout.checks import checks
from reconciler.rollout.decide import decide
from reconciler.rollout.ideal_cluster import OneWorkload, SideBySide
from reconciler.rollout.intent import Intent, begin
from reconciler.rollout.observed import Observed, Pods
from reconciler.rollout.progress import Gate, Phase, Progress
from reconciler.rollout.stages import StagePlan
from reconciler.spec.controls import Approval
from reconciler.spec.resolved import Service

_COMMIT = "0" * 40


@dataclass(frozen=True)
class SimulatedState:
    progress: Progress
    pods: Mapping[str, int]  # by revision, terminating ones included
    ready: int
    seconds: float  # spent on drains and pauses


def simulate(service: Service, running: Progress | None, size: int) -> Iterator[SimulatedState]:
    """Every moment on the way from a settled service of `size` pods, or from none."""
    intent = Intent(
        service,
        _COMMIT,
        healthy_since=dict.fromkeys(service.awaits, float("-inf")),
        unfreezes=True,
    )
    progress = running or begin(intent, Observed())
    pods = {progress.stable: Pods(size, size, size, size)} if running else {}
    if progress.rests_at is not None:
        level = StagePlan.of(service.policy, size, progress.rests_at).levels[-1]
        counts = {progress.stable: level.old, progress.revision: level.new}
        pods = {name: Pods(count, count, count, count) for name, count in counts.items()}
    cluster: SideBySide | OneWorkload = SideBySide(pods)
    if service.policy.strategy == "inPlace":
        cluster = OneWorkload.of(service, progress.stable, size if running else 0)
    start = now = progress.stable_since
    while True:
        decision = decide(intent, progress, cluster.observed, now)
        progress, report = decision.progress, decision.progress.report
        cluster = cluster.after(decision)
        observed = cluster.observed
        occupied = {name: each.occupied for name, each in observed.revisions.items()}
        yield SimulatedState(progress, occupied, observed.serving, now - start)
        if decision.scale or decision.requeue_after == 0:
            continue
        if (started := cluster.started()) != cluster:
            cluster = started
        elif (drained := cluster.drained()) != cluster:
            cluster, now = drained, now + service.policy.drain
        elif report.gate == Gate.APPROVAL:
            approval = Approval(revision=progress.revision, stage=report.stage, commit=_COMMIT)
            intent = replace(intent, approval=approval)
        elif report.gate == Gate.ANALYSIS:
            is_starting = progress.experiment and progress.experiment.state == "starting"
            verdict = Verdict(AnalysisResult.RUNNING if is_starting else AnalysisResult.SUCCESSFUL)
            intent = replace(intent, verdicts=dict.fromkeys(checks(service, progress), verdict))
        elif report.gate == Gate.PAUSE:
            level = StagePlan.for_service(service).levels[report.stage]
            now = (progress.reached_at or 0) + level.pause
        else:
            assert report.phase == Phase.HEALTHY, f"the rollout cannot end: {decision.detail}"
            return


def settled(revision: str) -> Progress:
    return Progress(revision, "", revision, weights={revision: 100}, selected=revision)
