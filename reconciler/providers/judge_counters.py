"""The built-in judge's comparison of errors and latency, between the canary and its baseline.

Each measurement asks Prometheus for the requests that were scraped since the last one, and adds
them to the counts so far. Those are stored with the analysis, so that a restart neither loses a
request nor counts one twice. The statistics are in analysis/judge/.
"""

from dataclasses import dataclass, field, replace

from pydantic import TypeAdapter

from reconciler.analysis.judge.comparison import (
    ERRORS,
    Comparison,
    Look,
    after,
    slow_requests,
    verdict_of,
)
from reconciler.analysis.judge.counts import Counts
from reconciler.analysis.judge.matchers import LabelMatcher, awaits_a_status, matchers, values_of
from reconciler.analysis.run import Memory
from reconciler.analysis.verdict import AnalysisResult
from reconciler.kube import clock
from reconciler.providers.base import MeasurementContext, MetricProvider, VerdictWithMemory
from reconciler.providers.common.judge_queries import (
    Span,
    buckets,
    has_existed,
    increase,
    label_sets,
    newest_sample,
)
from reconciler.spec.judge import Selectors, Strictness, metric_name
from reconciler.spec.providers import PrometheusServer

_UNITS = {"_seconds": "s", "_milliseconds": "ms"}


class Counters(Strictness):
    prometheus: PrometheusServer
    canary: Selectors
    baseline: Selectors
    grpc_errors: tuple[str, ...] = ()  # further errors of the canary and the baseline, if any
    earliest_pass: float  # in seconds from the run's start
    deadline: float


@dataclass(frozen=True)
class _Counted:
    counted: Span | None = None  # every request scraped in it is in the case, and no other
    case: Comparison = field(default_factory=Comparison)


MEMORY = TypeAdapter(_Counted)


def case_in(memory: Memory) -> Comparison:
    return MEMORY.validate_python(memory).case


class CountersProvider(MetricProvider[Counters]):
    name = "counters"
    options = Counters
    internal = gives_verdict = True

    async def measure(self, options: Counters, context: MeasurementContext) -> VerdictWithMemory:
        before = MEMORY.validate_python(context.memory)
        state, missing = await _caught_up(options, before)
        _, errors, latency = options.canary
        name = metric_name(latency).removesuffix("_bucket")
        unit = next((u for end, u in _UNITS.items() if name.endswith(end)), "")
        found = verdict_of(
            state.case, options, errors=bool(errors), latency=bool(latency), unit=unit
        )

        result, message = found.result, found.message
        elapsed = clock.now() - context.started
        # Without new requests, a pass would rest on traffic that may have stopped long ago.
        has_new_requests = state.case.ledgers != before.case.ledgers
        if result == AnalysisResult.SUCCESSFUL and (
            elapsed < options.earliest_pass or not has_new_requests
        ):
            result, message = AnalysisResult.RUNNING, f"so far {message}"
        elif result == AnalysisResult.SUCCESSFUL and (
            cause := await _why_errors_go_unseen(options)
        ):
            result, message = (
                AnalysisResult.INCONCLUSIVE,
                f"`errors` may be unable to match: {cause}",
            )
        elif result == AnalysisResult.RUNNING:
            message = f"undecided: {message}"
        if result == AnalysisResult.RUNNING:
            message = f"no series match {missing}; {message}" if missing else message
            if elapsed >= options.deadline:
                result, message = AnalysisResult.INCONCLUSIVE, f"out of time, {message}"
        return VerdictWithMemory(result, message, MEMORY.dump_python(state, mode="json"))


async def _caught_up(options: Counters, state: _Counted) -> tuple[_Counted, str]:
    """Also returns the selector that has no series, if there is one.

    Time is told by the samples, so neither clocks nor late ingestion can shift it.
    """
    times = []
    for side in (options.canary, options.baseline):
        selector = side.requests if side.errors else side.latency
        if (newest := await newest_sample(options.prometheus, selector)) is None:
            return state, selector
        times.append(newest)
    until = min(times)
    if not state.counted:
        return replace(state, counted=Span(until, until)), ""
    if until <= state.counted.end:
        return state, ""
    look = await _look(options, state.case, Span(state.counted.end, until), state.counted.start)
    return _Counted(Span(state.counted.start, until), after(state.case, look, options)), ""


async def _look(options: Counters, case: Comparison, span: Span, began: int) -> Look:
    server, look = options.prometheus, {}

    async def requests_and_errors(side: Selectors, *more: str) -> tuple[float, float]:
        requests = await increase(server, side.requests, span, began)
        errors = [await increase(server, each, span, began) for each in (side.errors, *more)]
        return requests, min(requests, sum(errors))

    sides = (options.canary, options.baseline)
    if options.canary.errors:
        ours = await requests_and_errors(options.canary, *options.grpc_errors[:1])
        theirs = await requests_and_errors(options.baseline, *options.grpc_errors[1:])
        look[ERRORS] = Counts(*ours, *theirs)
    if options.canary.latency:
        histograms = [await buckets(server, side.latency, span, began) for side in sides]
        look |= slow_requests(case, *histograms)
    return look


async def _why_errors_go_unseen(options: Counters) -> str:
    """Asked before a pass: a selector that cannot match would hide every error."""
    server, (requests, errors, _) = options.prometheus, options.canary
    if not errors or await has_existed(server, errors):
        return ""
    wanted, name = matchers(errors), metric_name(errors)
    sides = set(wanted) - set(matchers(options.baseline.errors))
    series = await label_sets(server, requests, {each.label for each in wanted})
    shown = {each: values_of(each, series) for each in wanted}
    unmet = [each for each in wanted if not any(map(each.accepts, shown[each]))]
    is_one_metric = name == metric_name(requests)
    for each in unmet:
        if is_one_metric and not any(shown[each]):
            return f"the canary's {name} has no label {each.name}"
        if each in sides and any(shown[each]):
            return f"{each} does not pick the canary"
    if is_one_metric and all(awaits_a_status(each, shown[each]) for each in unmet):
        return ""
    anyone = (LabelMatcher(x.label, "!=", '""') if x in sides else x for x in wanted)
    if await has_existed(server, f"{name}{{{','.join(map(str, anyone))}}}"):
        return ""
    return f"{errors} has matched nothing in a day, for any revision"
