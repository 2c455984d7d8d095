"""The built-in judge, as it is written under a stage's `judge`."""

import re
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from reconciler.spec.analysis import BUILT_INS, Title, WithArguments
from reconciler.spec.providers import PrometheusServer
from reconciler.spec.scalars import Duration, Whole, one_of, suggest
from reconciler.spec.schema import FieldError, Model
from reconciler.spec.tags import located_tags, tags_in

SIDE_TAGS = ("side.revision", "side.name")
REQUESTS = "requests"  # the name under which errors and latency are reported


class Selectors(NamedTuple):
    requests: str = ""
    errors: str = ""
    latency: str = ""


def _preset(requests: str, histogram: str, side: str, code: str) -> Selectors:
    return Selectors(
        f"{requests}{{{side}}}",
        f'{requests}{{{side},{code}=~"5.."}}',
        f"{histogram}_bucket{{{side}}}",
    )


PRESETS = {
    "http": _preset(
        "http_requests_total",
        "http_request_duration_seconds",
        'namespace="{{args.namespace}}",reconciler_dev_revision="{{side.revision}}"',
        "code",
    ),
    "istio": _preset(
        "istio_requests_total",
        "istio_request_duration_milliseconds",
        'reporter="destination",destination_workload_namespace="{{args.namespace}}",'
        'destination_workload="{{side.name}}"',
        "response_code",
    ),
    "traefik": _preset(
        "traefik_service_requests_total",
        "traefik_service_request_duration_seconds",
        'service=~"(.*-svc-)?{{args.namespace}}-{{side.name}}-.*@kubernetes.*"',
        "code",
    ),
}

QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
_SELECTOR = re.compile(rf"""([a-zA-Z_:][\w:]*)\s*\{{(?:{QUOTED}|[^{{}}"'`])*\}}""")


def _names_a_side(text: str) -> str:
    if not set(SIDE_TAGS).intersection(tags_in(text)):
        raise ValueError("must hold {{side.revision}} or {{side.name}}, to tell the sides apart")
    return text


def _selector(value: Any) -> str:
    if value is False or value == "":
        return ""
    if not (isinstance(value, str) and _SELECTOR.fullmatch(value.strip())):
        raise ValueError('must be a plain selector such as name{label="x"}, with no rate or sum')
    return _names_a_side(value.strip())


def metric_name(selector: str) -> str:
    return selector.partition("{")[0].strip()


def _buckets(selector: str) -> str:
    if selector and not metric_name(selector).endswith(("_bucket", "_seconds", "_milliseconds")):
        raise ValueError(
            "must select a histogram's buckets, whose name ends in _bucket, "
            "or a native histogram, whose name ends in _seconds or _milliseconds"
        )
    return selector


def _share(value: Any) -> float:
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= share < 1:
            return share
    except ValueError:
        pass
    raise ValueError("must be a share below 1, such as 0.01 or 1%")


Selector = Annotated[str, BeforeValidator(_selector)]  # empty turns a preset's off
Share = Annotated[float, BeforeValidator(_share)]


class Line(Model):
    """A rate for the canary: `ratio` times the baseline's, plus `margin`."""

    ratio: Annotated[float, Field(ge=1, le=100)]
    margin: Share


class Tolerance(Model):
    acceptable: Line = Line(ratio=1.1, margin=0.001)
    unacceptable: Line = Line(ratio=1.2, margin=0.002)

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        low, high = self.acceptable, self.unacceptable
        if high.ratio < low.ratio or high.margin < low.margin:
            advice = f"must be at least acceptable, with ratio {low.ratio} and margin {low.margin}"
            raise FieldError(advice, "unacceptable")
        if not high.margin:
            advice = "must be above 0, or a flawless canary could not pass a flawless baseline"
            raise FieldError(advice, "unacceptable", "margin")
        return self


class LatencyTolerance(Tolerance):
    acceptable: Line = Line(ratio=1.1, margin=0.0025)
    unacceptable: Line = Line(ratio=1.2, margin=0.005)


class Tolerances(Model):
    errors: Tolerance = Tolerance()
    latency: LatencyTolerance = LatencyTolerance()


class Strictness(Model):
    tolerance: Tolerances = Tolerances()
    false_alarms: Annotated[Share, Field(gt=0, le=0.5)] = 0.05
    burst: Annotated[Whole, Field(ge=1)] = 1  # the least that is assumed


class Allowance(Model):
    direction: Annotated[str, one_of("increase", "decrease", "either")] = "increase"
    allowed_increase: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 1.1
    allowed_decrease: Annotated[float, Field(gt=0, le=1)] = 0.9


class Gauge(Allowance):
    name: Title
    query: Annotated[str, AfterValidator(_names_a_side)]


class Judge(Strictness, WithArguments):
    preset: Annotated[str, one_of(*PRESETS)] | None = None
    prometheus: PrometheusServer = PrometheusServer()
    requests: Selector | None = None
    errors: Selector | None = None
    latency: Annotated[Selector, AfterValidator(_buckets)] | None = None
    gauges: Annotated[tuple[Gauge, ...], Field(max_length=20)] = ()
    warm_up: Duration = 30.0
    interval: Duration = 15.0
    min_duration: Duration = 120.0
    max_duration: Duration | None = None

    @property
    def selectors(self) -> Selectors:
        """The preset's, under those that are written out."""
        preset = PRESETS.get(self.preset or "", Selectors())
        own = {name: getattr(self, name) for name in Selectors._fields}
        return preset._replace(**{name: text for name, text in own.items() if text is not None})

    @model_validator(mode="after")
    def _compares_something(self) -> Self:
        requests, errors, latency = self.selectors
        if errors and not requests:
            raise FieldError("is required, since errors are judged as a share of it", "requests")
        if self.requests and not (errors or self.gauges):
            raise FieldError("is required with requests", "errors")
        if not (errors or latency or self.gauges):
            presets = ", ".join(PRESETS)
            raise ValueError(f"needs a preset ({presets}), requests and errors, latency or gauges")
        names = [REQUESTS]
        for index, gauge in enumerate(self.gauges):
            if gauge.name in names:
                raise FieldError(f"{gauge.name!r} is taken; rename it", "gauges", index, "name")
            names.append(gauge.name)
        return self

    @model_validator(mode="after")
    def _has_time_to_look(self) -> Self:
        if not self.interval:
            raise FieldError("must be longer than 0s", "interval")
        least = max(self.min_duration, self.warm_up + self.interval)
        if self.max_duration is not None and self.max_duration <= least:
            advice = f"must be over {least:g}s, to outlast minDuration, and warmUp plus interval"
            raise FieldError(advice, "maxDuration")
        return self

    @model_validator(mode="after")
    def _tags_are_known(self) -> Self:
        for index, each in enumerate(self.args):
            if not each.is_set:
                raise FieldError("needs a value or a valueFrom", "args", index)
        arguments = [f"args.{name}" for name in (*BUILT_INS, *(each.name for each in self.args))]
        for at, inside in located_tags(self.model_dump(exclude={"args"})):
            known = arguments if at[0] == "prometheus" else [*arguments, *SIDE_TAGS]
            if inside not in known:
                raise FieldError(f"{inside[:80]!r} is unknown here; {suggest(inside, known)}", *at)
        return self
