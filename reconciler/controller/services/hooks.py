"""Reads, makes and releases the Jobs of a service's hooks."""

from collections.abc import Mapping
from datetime import datetime

from reconciler.analysis.verdict import AnalysisResult
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.services.memory import Memory
from reconciler.controller.writes import Writes
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig, marked
from reconciler.kube.pods import trim_pod
from reconciler.providers.common.jobs import JOBS, outcome
from reconciler.render.hooks import hook_job
from reconciler.render.layout import Layout
from reconciler.render.workloads import freeze
from reconciler.rollout.deadline import TICK
from reconciler.rollout.observed import HookJob
from reconciler.rollout.progress import Progress
from reconciler.spec.resolved import Service

_POD_LABELS = ("spec", "template", "metadata", "labels")


async def observe_jobs(
    cluster: Cluster, service: Service, progress: Progress | None, now: float
) -> dict[str, HookJob]:
    runs = progress.hooks.values() if progress else ()
    if any(run.state == "started" for run in runs) or (service.hooks.located and not progress):
        await cluster.owned.watch(JOBS)  # a Job that is not seen would count as deleted
    return {
        live["metadata"]["name"]: await _observe(cluster, live, service, now)
        for live in cluster.owned.group(service.key)
        if live["kind"] == JOBS.kind
    }


async def _observe(cluster: Cluster, live: Manifest, service: Service, now: float) -> HookJob:
    key = ObjectKey.of(live)
    if verdict := outcome(live):
        is_done = verdict.result == AnalysisResult.SUCCESSFUL
        return (
            HookJob("done")
            if is_done
            else HookJob("failed", f"{verdict.message}; see its pod's log")
        )
    if live["spec"].get("suspend"):
        return HookJob("suspended")
    began = dig(live, "status", "startTime")
    age = now - datetime.fromisoformat(began).timestamp() if began else 0
    if age < min(TICK, service.policy.progress_deadline):
        return HookJob("running")
    pods = await cluster.pods_with(key.namespace, {labels.HOOK: key.name})
    if dig(live, "status", "uncountedTerminatedPods") or any(
        dig(pod, "status", "phase") != "Pending" for pod in pods
    ):
        return HookJob("running")
    if not pods:  # as when a webhook is down, which is no fault of the hook
        return HookJob("running", "it has no pod")
    trouble = trim_pod(pods[0])["summary"]["trouble"]
    if age < service.policy.progress_deadline or dig(live, "status", "succeeded"):
        return HookJob("running", trouble)
    return HookJob("failed", f"{key} did not start" + (f": {trouble}" if trouble else ""))


async def write_hooks(writes: Writes, service: Service, progress: Progress, layout: Layout) -> None:
    if progress.failure:
        return  # one that has yet to start must not do so during the rollback
    cluster = writes.cluster
    for _, _, hook in service.hooks.located:
        if not (run := progress.hooks.get(hook.name)):
            continue
        live = cluster.owned.get(ObjectKey("batch", JOBS.kind, service.namespace, run.job))
        if run.state == "prepared" and not live:
            revision = layout.revisions.get(progress.revision) or freeze(service)
            await writes.apply([hook_job(service, revision, hook, run.job)])
        elif run.state == "started" and live and _is_ours_to_resume(live):
            with writes.noting_refusal(run.job):
                await cluster.applier.edit(live, live | {"spec": live["spec"] | {"suspend": False}})


def _is_ours_to_resume(job: Manifest) -> bool:
    """A queue would stop one that we had resumed, and start it a second time later."""
    return bool(job["spec"].get("suspend")) and not dig(job, "metadata", "labels", labels.QUEUE)


async def unlabel_finished_pods(
    writes: Writes, memory: Memory, key: ServiceKey, jobs: Mapping[str, HookJob]
) -> None:
    """A PodDisruptionBudget that matches a Job's pod allows no eviction, even once it has ended."""
    cluster = writes.cluster
    finished = frozenset(name for name, job in jobs.items() if job.state in ("done", "failed"))
    for name in finished - memory.unlabelled_jobs:
        job = cluster.owned.get(ObjectKey("batch", JOBS.kind, key.namespace, name))
        authors = dict.fromkeys(filter(_is_authors, dig(job, *_POD_LABELS, default={})))
        with writes.as_a_note(f"the pod of {name} keeps its labels"):
            for pod in await cluster.pods_with(key.namespace, {labels.HOOK: name}):
                await cluster.applier.edit(pod, marked(pod, authors, {}), cache=cluster.pods)
    memory.unlabelled_jobs = finished


def _is_authors(label: str) -> bool:
    is_the_jobs = label in ("job-name", "controller-uid") or label.startswith(
        "batch.kubernetes.io/"
    )
    return not (is_the_jobs or label == labels.HOOK)


def is_kept(live: Manifest, progress: Progress, jobs: Mapping[str, HookJob]) -> bool:
    """One that runs is never cut short. One that was given up must not start later."""
    if live["kind"] != JOBS.kind:
        return False
    name = live["metadata"]["name"]
    run = next((each for each in progress.hooks.values() if each.job == name), None)
    runs = name in jobs and jobs[name].state == "running"
    if progress.failure and live["spec"].get("suspend") and not _is_ours_to_resume(live):
        return False  # its queue would start it
    return runs or bool(run and (run.state != "failed" or outcome(live)))
