"""A measurement that is a Kubernetes Job: its outcome is the verdict."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator

from reconciler.analysis.verdict import Verdict
from reconciler.core.errors import Unreachable
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.kube.errors import Conflict, Refused
from reconciler.providers.base import MeasurementContext, MetricProvider, ProviderError
from reconciler.providers.common import jobs
from reconciler.spec.schema import FieldError, Model

if TYPE_CHECKING:
    from reconciler.kube.client import Api


class JobMetadata(Model):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _without_name(cls, value: Any) -> Any:
        """Argo accepts these, and also names and places the Job by itself."""
        if not isinstance(value, dict):
            return value
        ignored = ("name", "generateName", "namespace")
        return {key: item for key, item in value.items() if key not in ignored}


class Job(Model):
    metadata: JobMetadata = JobMetadata()
    spec: dict[str, Any]

    @model_validator(mode="after")
    def _has_pod(self) -> Self:
        containers = dig(self.spec, "template", "spec", "containers")
        if not (containers and isinstance(containers, list)):
            raise FieldError("needs template.spec.containers, a list of at least one", "spec")
        metadata = self.spec["template"].get("metadata") or {}
        if not (isinstance(metadata, dict) and isinstance(metadata.get("labels") or {}, dict)):
            raise FieldError("it and its labels must be mappings", "spec", "template", "metadata")
        if self.spec.get("suspend"):
            raise FieldError("a suspended Job would never finish", "spec", "suspend")
        return self


class JobProvider(MetricProvider[Job]):
    name = "job"
    options = Job
    gives_verdict = True
    overtime = 300.0  # seconds past its deadline for its pods to stop, after which it is Failed

    def needs_cluster(self, written: Manifest) -> bool:
        return True

    async def measure(self, options: Job, context: MeasurementContext) -> Verdict:
        if (api := context.api) is None:
            raise ProviderError("a job metric needs a cluster to run its Job in")
        wanted = jobs.job_manifest(
            options.metadata.model_dump(), options.spec, context.namespace, context.identity
        )
        key = ObjectKey.of(wanted)
        try:
            return await _wait(
                api, await jobs.start(api, wanted, context.start_timeout), self.overtime
            )
        except (Refused, Conflict, Unreachable) as error:
            raise ProviderError(f"{key}: {error}") from None
        finally:
            await jobs.delete_if_unfinished(api, key)


async def _wait(api: "Api", job: Manifest, overtime: float) -> Verdict:
    seconds = dig(job, "spec", "activeDeadlineSeconds", default=jobs.DEFAULT_DEADLINE)
    pause, trouble = jobs.FIRST_PAUSE, ""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds + overtime):
            while True:
                try:
                    if verdict := await _poll(api, job):
                        return verdict
                    trouble = ""
                except Unreachable as error:  # the Job runs on, and may have taken long already
                    trouble = f": {error}"
                await asyncio.sleep(pause)
                pause = min(pause * 1.3, jobs.LONGEST_PAUSE)
    raise ProviderError(f"{ObjectKey.of(job)} has no outcome long after its deadline{trouble}")


async def _poll(api: "Api", started: Manifest) -> Verdict | None:
    key = ObjectKey.of(started)
    job = await api.get(jobs.JOBS, key.namespace, key.name)
    if job and job["metadata"]["uid"] == started["metadata"]["uid"]:
        if verdict := jobs.outcome(job):
            return verdict
        if not dig(job, "metadata", "deletionTimestamp"):
            return jobs.pull_failure(job, await jobs.pods_of(api, job))
    raise ProviderError(f"{key} was deleted before it finished")
