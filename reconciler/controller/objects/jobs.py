"""A plain Job runs once for each spec that Git gives it.

A ConfigMap beside it, its receipt, outlives it and says which spec was started. It is written at
the start, because a Job may finish and be cleaned up while no controller is looking:

    make the Job, with a finalizer -> write its receipt -> remove the finalizer

To suspend it instead would not hold a Job that a queue resumes.
"""

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.source.git_state import GitState
from reconciler.core import labels
from reconciler.core.names import job_receipt_name
from reconciler.core.objects import Manifest, ObjectKey, dig, digest, marked
from reconciler.health import ObjectHealth
from reconciler.kube.change import Change

JOB = ("batch", "Job")
FINISHED = ObjectHealth.current("it has run, and has been removed")

_SET_BY_A_QUEUE = ("suspend", "parallelism", "template")
_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
# Kubernetes lets these change in place. They are left out of a hash that is stored.
_MUTABLE = (
    *("activeDeadlineSeconds", "backoffLimit", "maxFailedIndexes", "parallelism"),
    *("podReplacementPolicy", "suspend", "ttlSecondsAfterFinished"),
)


def spec_hash(job: Manifest) -> str:
    spec = job["spec"] if isinstance(job.get("spec"), dict) else {}
    return digest({name: value for name, value in spec.items() if name not in _MUTABLE})


class PlainJobs:
    def __init__(self, cluster: Cluster, git: GitState) -> None:
        self._cluster = cluster
        self._git = git
        self._interrupted: dict[ObjectKey, str] = {}  # with their spec's hash

    def note_change(self, last: Manifest) -> None:
        """Only an unbroken watch shows that a Job had not finished when it went."""
        key = ObjectKey.of(last)
        is_gone = (
            key[:2] == JOB
            and key in self._git.repository.objects
            and not self._cluster.owned.get(key)
        )
        if is_gone and not (_has_finished(last) or self._cluster.owned.is_broken(*JOB)):
            self._interrupted[key] = _mark(last)
        else:
            self._interrupted.pop(key, None)

    async def apply(self, key: ObjectKey, job: Manifest, *, dry_run: bool) -> Change:
        ours, applier, wanted = self._cluster.owned, self._cluster.applier, spec_hash(job)
        for api_version, kind in (("batch/v1", "Job"), ("v1", "ConfigMap")):
            await ours.watch(await self._cluster.api.resource(api_version, kind))
        receipt = _receipt(key, wanted)
        await applier.settle([ObjectKey.of(receipt)])
        live, has_started = ours.get(key), _mark(ours.get(ObjectKey.of(receipt))) == wanted

        if live and not dry_run and _is_held(live) and (has_started or _mark(live) != wanted):
            await self.release(key)
            return Change(key, "keep")  # that write brings the next reconcile
        if live and _mark(live) not in ("", wanted):  # one from before receipts has no mark
            if dry_run:
                return Change(key, "create")
            if dig(live, "status", "ready") and not _has_finished(live):
                return Change(
                    key, "keep", conflict=f"{key} has changed, and waits for its last run"
                )
            return await applier.delete(live)  # its removal brings the next reconcile
        if not live and has_started and self._interrupted.get(key) != wanted:
            return Change(key, "keep")

        job = _as_sent(job, live)
        if not (dry_run or has_started):  # each of these writes brings the next reconcile
            if _mark(live) == wanted:
                return await applier.apply(receipt)
            if not live:
                return await applier.apply(
                    _with_finalizers(job, [*_finalizers(job), labels.RECEIPT])
                )
        change = await applier.apply(job, dry_run=dry_run)
        if not dry_run:
            await applier.apply(receipt)
        return change

    def health(self, job: Manifest, change: Change) -> ObjectHealth | None:
        """After `apply`, unless the live Job is the run of this spec and so tells its own."""
        live = self._cluster.owned.get(ObjectKey.of(job))
        if not live and change.verb == "keep":
            return FINISHED
        if live and _mark(live) in ("", spec_hash(job)):
            return None
        if change.conflict:
            return ObjectHealth.waiting("LastRun", "it waits for its last run to finish")
        return ObjectHealth.in_progress("Replacing", "its last run is being replaced")

    async def release(self, key: ObjectKey) -> None:
        if (live := self._cluster.owned.get(key)) and _is_held(live):
            others = [each for each in _finalizers(live) if each != labels.RECEIPT]
            await self._cluster.applier.edit(live, _with_finalizers(live, others))


def _as_sent(job: Manifest, live: Manifest | None) -> Manifest:
    """What a queue has changed is no drift: to suspend the Job again would restart its pods."""
    suspends = dig(job, "spec", "suspend") is True
    marks = {labels.JOB: spec_hash(job)} | ({labels.MADE_SUSPENDED: "true"} if suspends else {})
    job = marked(job, {}, marks)
    if not (live and isinstance(spec := job.get("spec"), dict)):
        return job
    was_suspended = dig(live, "metadata", "annotations", labels.MADE_SUSPENDED)
    is_resumed = suspends and was_suspended and not live["spec"].get("suspend")
    if not (is_resumed or dig(live, "metadata", "labels", labels.QUEUE)):
        return job
    return job | {"spec": spec | {x: live["spec"].get(x) for x in _SET_BY_A_QUEUE if x in spec}}


def _finalizers(job: Manifest) -> list[str]:
    return list(dig(job, "metadata", "finalizers", default=[]))


def _with_finalizers(job: Manifest, finalizers: list[str]) -> Manifest:
    return job | {"metadata": job["metadata"] | {"finalizers": finalizers}}


def _is_held(live: Manifest) -> bool:
    return labels.RECEIPT in _finalizers(live)


def _receipt(job: ObjectKey, spec: str) -> Manifest:
    name, annotations = job_receipt_name(job.name), {labels.JOB: spec}
    metadata = {"name": name, "namespace": job.namespace, "annotations": annotations}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": metadata,
        "data": {"job": job.name},
    }


def _mark(live: Manifest | None) -> str:
    return str(dig(live, "metadata", "annotations", labels.JOB, default=""))


def _has_finished(job: Manifest) -> bool:
    conditions = dig(job, "status", "conditions", default=[])
    return any(each["type"] in _ENDINGS and each["status"] == "True" for each in conditions)
