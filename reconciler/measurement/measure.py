"""Takes one measurement: fills in the arguments, asks the provider, and judges its answer."""

import base64
import json
import math
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from reconciler.analysis.conditions.judge import judge
from reconciler.analysis.masking import masked
from reconciler.analysis.run import Measurement
from reconciler.analysis.verdict import AnalysisResult, Verdict
from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import Manifest, dig
from reconciler.kube import clock
from reconciler.kube.errors import Refused
from reconciler.kube.resource import SECRETS
from reconciler.measurement.job_secrets import by_reference
from reconciler.measurement.provider_field import InternalProviderField
from reconciler.providers import PROVIDERS
from reconciler.providers.base import (
    MeasurementContext,
    NotStartedError,
    ProviderError,
    VerdictWithMemory,
)
from reconciler.spec.analysis import Analysis, ScheduleAndConditions, SecretKeyRef
from reconciler.spec.tags import arguments_in, fill


class _Measurable(ScheduleAndConditions):
    provider: InternalProviderField


async def measure(
    analysis: Analysis, metric: str, built_ins: Mapping[str, str], context: MeasurementContext
) -> Measurement:
    """Whatever goes wrong is an Error measurement."""
    secrets: list[str] = []
    value = ""
    try:
        written, arguments = analysis.metric(metric), {}
        for each in analysis.arguments_of(written):
            if each.secret:
                secrets.append(await read_secret(each.secret, context))
                arguments[each.name] = secrets[-1]
            elif missing := arguments_in(each.text) - built_ins.keys():
                raise ProviderError(f"the argument {min(missing)} has no value")
            else:
                arguments[each.name] = fill(each.text, built_ins)
        references = {x.name: x.secret for x in analysis.arguments_of(written) if x.secret}
        filled = _filled(by_reference(written.unfilled, references), written.name, arguments)
        answer = await filled.provider.measure(context)
        if isinstance(answer, Verdict):
            verdict = answer
        else:
            value = _shown(answer)
            verdict = judge(answer, filled.success_condition, filled.failure_condition)
            if answer is None and verdict.result == AnalysisResult.ERROR:
                verdict = Verdict(verdict.result, f"no data, so `result` is nil: {verdict.message}")
    except NotStartedError as error:
        verdict = Verdict(AnalysisResult.INCONCLUSIVE, str(error))
    except (ProviderError, Refused, Unreachable, BadInput) as error:
        verdict = Verdict(AnalysisResult.ERROR, str(error))
    except Exception as error:  # a traceback could show a Secret, and would stop the other metrics
        verdict = Verdict(AnalysisResult.ERROR, f"{type(error).__name__}: {error}")
    value, message = masked(value, secrets), masked(verdict.message, secrets)
    memory = verdict.memory if isinstance(verdict, VerdictWithMemory) else None
    return Measurement(verdict.result, clock.now(), value, message, memory)


def _filled(metric: Manifest, name: str, arguments: Mapping[str, str]) -> _Measurable:
    provider = {k: PROVIDERS[k].before_filling(x) for k, x in metric["provider"].items() if x}
    metric = metric | {"provider": provider}
    try:
        return _Measurable.model_validate(fill(metric, arguments) | {"name": name})
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise ProviderError(f"{'.'.join(map(str, first['loc']))}: {cause}") from None


async def read_secret(reference: SecretKeyRef, context: MeasurementContext) -> str:
    name = f"the Secret {context.namespace}/{reference.name}"
    if not context.api:
        raise ProviderError(f"{name} cannot be read without a cluster")
    if not (secret := await context.api.get(SECRETS, context.namespace, reference.name)):
        raise ProviderError(f"{name} does not exist")
    if (encoded := dig(secret, "data", reference.key)) is None:
        raise ProviderError(f"{name} has no key {reference.key!r}")
    try:
        return base64.b64decode(encoded).decode()
    except ValueError:
        raise ProviderError(f"the key {reference.key!r} of {name} is not UTF-8 text") from None


def _shown(value: Any) -> str:
    """As Prometheus writes numbers: 10, NaN, +Inf, [10,11]."""
    if isinstance(value, list):
        return f"[{','.join(map(_shown, value[:100]))}]"
    if not isinstance(value, float):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if math.isinf(value):
        return "+Inf" if value > 0 else "-Inf"
    return "NaN" if math.isnan(value) else repr(value).removesuffix(".0")
