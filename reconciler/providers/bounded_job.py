"""A Job that is judged by one container's exit code, and is stopped past its boundaries.

Its verdict is written on the Job before anything is stopped, so that it never runs twice.
"""

import asyncio
import math
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from reconciler.analysis.verdict import AnalysisResult, Verdict
from reconciler.core import labels
from reconciler.core.errors import Unreachable
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.kube import clock
from reconciler.kube.errors import Conflict, Refused
from reconciler.net.client import HttpError
from reconciler.providers.base import UNWANTED, MeasurementContext, MetricProvider, ProviderError
from reconciler.providers.common import jobs
from reconciler.providers.common.prometheus_api import ask, result_of
from reconciler.spec.providers import PrometheusServer
from reconciler.spec.scalars import format_duration
from reconciler.spec.schema import Model

if TYPE_CHECKING:
    from reconciler.kube.client import Api

SHORTEST_GRACE, _LONGEST_GRACE = 10.0, 60.0
_UNBOUNDED_SECONDS = 3600
_SECONDS_TO_START = 600  # to be scheduled and to pull its image
_KEPT_SECONDS = 86400
_QUERY_SECONDS = 5


class BoundedJob(Model):
    name: str
    container: Manifest
    seconds: float  # 0 for no boundary, as with `requests`
    requests: int
    prometheus: str
    counters: tuple[str, ...]  # selectors of those requests, of which the first that exists counts


class BoundedJobProvider(MetricProvider[BoundedJob]):
    name = "boundedJob"
    options = BoundedJob
    internal = gives_verdict = True

    def needs_cluster(self, written: Manifest) -> bool:
        return True

    async def measure(self, options: BoundedJob, context: MeasurementContext) -> Verdict:
        if (api := context.api) is None:
            raise ProviderError("a Job needs a cluster to run in")
        wanted = _manifest(options, context)
        key = ObjectKey.of(wanted)
        try:
            started = await jobs.start(api, wanted, context.start_timeout)
            return await _JobMonitor(api, options).until_decided(started)
        except (Refused, Conflict, Unreachable) as error:
            await jobs.delete_if_unfinished(api, key)
            raise ProviderError(f"{key}: {error}") from None
        except asyncio.CancelledError as error:
            if (
                UNWANTED in error.args
            ):  # otherwise the controller is stopping, and the next one goes on
                await jobs.delete_if_unfinished(api, key)
            raise


def _grace(options: BoundedJob) -> float:
    return min(_LONGEST_GRACE, max(SHORTEST_GRACE, options.seconds / 2))


def _manifest(options: BoundedJob, context: MeasurementContext) -> Manifest:
    running = (options.seconds or _UNBOUNDED_SECONDS) + _grace(options)
    spec = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": math.ceil(_SECONDS_TO_START + running),
        "ttlSecondsAfterFinished": _KEPT_SECONDS,
        "template": {"spec": {"restartPolicy": "Never", "containers": [options.container]}},
    }
    identity = f"{options.name}-{context.identity}"
    return jobs.job_manifest({"annotations": {}}, spec, context.namespace, identity)


class _JobMonitor:
    def __init__(self, api: "Api", options: BoundedJob) -> None:
        self._api, self._options = api, options
        self._requests_reached_at = math.inf

    async def until_decided(self, started: Manifest) -> Verdict:
        pause = jobs.FIRST_PAUSE
        while True:
            with suppress(Conflict, Unreachable):  # the Job runs on, within its own deadline
                if verdict := await self._poll(started):
                    return verdict
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, jobs.LONGEST_PAUSE)

    async def _poll(self, started: Manifest) -> Verdict | None:
        key = ObjectKey.of(started)
        # In this order, a pod that its Job's deadline stopped is never seen before that deadline.
        pods = await jobs.pods_of(self._api, started)
        job = await self._api.get(jobs.JOBS, key.namespace, key.name)
        if not job or job["metadata"]["uid"] != started["metadata"]["uid"]:
            return Verdict(AnalysisResult.INCONCLUSIVE, f"{key} was deleted before it finished")
        if recorded := dig(job, "metadata", "annotations", labels.VERDICT):
            result, _, message = recorded.partition(": ")
            return Verdict(AnalysisResult(result), message)
        name = self._options.container["name"]
        verdict = ending(job, pods, name) or jobs.pull_failure(job, pods)
        if not verdict and (boundary := await self._boundary_passed(pods)):
            verdict = Verdict(
                AnalysisResult.INCONCLUSIVE, f"{key} was stopped, still running {boundary}"
            )
        if verdict:
            await self._api.patch(jobs.JOBS, job, _conclusion(job, pods, verdict))
        return verdict

    async def _boundary_passed(self, pods: list[Manifest]) -> str:
        options, now = self._options, clock.now()
        states = (_state(pod, options.container["name"]) for pod in pods)
        if not (start := next(filter(None, (dig(x, "running", "startedAt") for x in states)), "")):
            return ""
        running = now - datetime.fromisoformat(start).timestamp()
        if running > (limit := options.seconds or _UNBOUNDED_SECONDS) + _grace(options):
            return f"after {format_duration(limit)}"
        is_counting = options.requests and self._requests_reached_at == math.inf
        if is_counting and await self._requests_in(running) >= options.requests:
            self._requests_reached_at = now
        if now > self._requests_reached_at + SHORTEST_GRACE:
            return f"after {options.requests} requests"
        return ""

    async def _requests_in(self, seconds: float) -> float:
        """None are counted where Prometheus has no counter, or does not answer."""
        query = " or ".join(
            f"(sum({each}) - (sum({each} offset {max(1, math.ceil(seconds))}s) or vector(0)))"
            for each in self._options.counters
        )
        server = PrometheusServer(address=self._options.prometheus, timeout=_QUERY_SECONDS)
        with suppress(ProviderError, HttpError):
            answer = result_of(await ask(server, "query", {"query": query}))
            return sum(answer) if isinstance(answer, list) else answer
        return 0


def ending(job: Manifest, pods: list[Manifest], container: str) -> Verdict | None:
    """A container that was told to stop may exit with any code, so that code says nothing."""
    key, conditions = ObjectKey.of(job), _conditions(job)
    failure = conditions.get("Failed") or conditions.get("FailureTarget")
    if dig(failure, "reason") == "DeadlineExceeded":
        return Verdict(AnalysisResult.INCONCLUSIVE, f"{key} was stopped at its deadline")
    for pod in pods:
        is_evicted = dig(pod, "status", "reason") or "DisruptionTarget" in _conditions(pod)
        if is_evicted or dig(pod, "metadata", "deletionTimestamp"):
            return Verdict(AnalysisResult.INCONCLUSIVE, f"{key} lost its pod before it finished")
        if (code := dig(_state(pod, container), "terminated", "exitCode")) is not None:
            return Verdict(
                AnalysisResult.FAILED if code else AnalysisResult.SUCCESSFUL,
                f"{key} exited with {code}",
            )
    if "Complete" in conditions and not pods:  # its pod has been cleared away since
        return Verdict(AnalysisResult.SUCCESSFUL, f"{key} exited with 0")
    # The pods were read first, so one that seems to be running is looked at again.
    if failure and all(dig(pod, "status", "phase") == "Failed" for pod in pods):
        return Verdict(AnalysisResult.INCONCLUSIVE, f"{key} ended before {container} did")
    return None


def _conclusion(job: Manifest, pods: list[Manifest], verdict: Verdict) -> list[Manifest]:
    """A deadline in the past stops what still runs, such as a sidecar, and keeps the Job."""
    annotations = dig(job, "metadata", "annotations", default={})
    record = annotations | {labels.VERDICT: f"{verdict.result}: {verdict.message}"}
    operations = [{"op": "add", "path": "/metadata/annotations", "value": record}]
    statuses = (x for pod in pods for x in dig(pod, "status", "containerStatuses", default=[]))
    if not jobs.outcome(job) and not all(dig(each, "state", "terminated") for each in statuses):
        operations.append({"op": "add", "path": "/spec/activeDeadlineSeconds", "value": 1})
    return operations


def _conditions(manifest: Manifest) -> dict[str, Manifest]:
    found = dig(manifest, "status", "conditions", default=[])
    return {each["type"]: each for each in found if each["status"] == "True"}


def _state(pod: Manifest, container: str) -> Manifest:
    statuses = dig(pod, "status", "containerStatuses", default=[])
    return next((each.get("state", {}) for each in statuses if each["name"] == container), {})
