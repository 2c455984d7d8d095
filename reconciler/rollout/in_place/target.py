"""What the workload is asked for at one moment. Its kind says how that is written."""

from collections.abc import Collection

from reconciler.rollout.observed import InPlace
from reconciler.rollout.progress import Progress
from reconciler.workloads.in_place import Target


def target_of(progress: Progress, workload: InPlace, size: int, drained: Collection[str]) -> Target:
    """`drained` are the pods that no request needs any more."""
    new, step = progress.revision, progress.replacement
    chosen = [x for x in workload.instances if step and step.started and x.name in step.instances]
    released = [x.name for x in chosen if x.pod in drained or x.terminating or not x.pod]
    if step and step.started and step.revision:
        candidate = new if progress.under_way and step.revision == new else ""
        return Target(size, step.revision, progress.stable, candidate, released, is_replacing=True)
    is_running = progress.under_way and any(each.revision == new for each in workload.instances)
    return Target(size, _between_steps(progress), progress.stable, new * is_running, released)


def _between_steps(progress: Progress) -> str:
    """The revision for a pod that nobody asked for, as on a new node."""
    new, stable, weights = progress.revision, progress.stable, progress.weights
    if not stable or (progress.under_way and progress.trusted):
        return new
    if progress.under_way and progress.stable_unusable:
        return max(sorted(weights.keys() - {new, stable}), key=weights.__getitem__, default=new)
    return stable
