"""`reconciler analyze`: runs an analysis template now, outside any rollout."""

import asyncio
import signal
import uuid
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from reconciler.analysis import run as runs
from reconciler.analysis.verdict import AnalysisResult, Verdict
from reconciler.cli import options
from reconciler.cli.options import KubeOptions, OutputFormat, with_groups
from reconciler.cli.output import complain, print_json, say, start_logging
from reconciler.core.errors import BadInput, Invalid, Problem
from reconciler.core.files import File
from reconciler.declarations.entry import Entry
from reconciler.kube import clock
from reconciler.measurement.measure import measure
from reconciler.providers import PROVIDERS
from reconciler.providers.base import MeasurementContext
from reconciler.repository.reading.entries import is_template, read_file
from reconciler.repository.resolving.analyses import resolve_analysis
from reconciler.spec.analysis import (
    BUILT_INS,
    CLUSTER_KIND,
    Analysis,
    AnalysisRef,
    TemplateDocument,
)
from reconciler.spec.scalars import suggest
from reconciler.spec.tags import arguments_in

_STATUSES = {
    AnalysisResult.SUCCESSFUL: 0,
    AnalysisResult.FAILED: 1,
    AnalysisResult.ERROR: 1,
    AnalysisResult.INCONCLUSIVE: 3,
}
_RETRY_SECONDS = 1.0  # a person is waiting


@with_groups
def analyze(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Holds the template.")],
    kube: KubeOptions,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An argument. Repeat it.")
    ] = None,
    template: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which one, if the file has several.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(help="For Secrets and Jobs, if not the template's.")
    ] = None,
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """Run an AnalysisTemplate now."""
    start_logging(quiet=True)
    given, entries = _arguments(arg or []), _templates(file)
    chosen = _choose(entries, template)
    namespace = namespace or chosen.key.namespace or "default"
    analysis = _resolve(chosen, entries, given, chosen.key.namespace or namespace)
    built_ins = {"namespace": namespace} | {k: v for k, v in given.items() if k in BUILT_INS}
    _check_arguments(analysis, given, built_ins)

    trial = _AdHocRun(_for_a_person(analysis), built_ins, namespace, runs.start(clock.now()))
    asyncio.run(trial.until_stopped(kube))
    verdict = runs.verdict(trial.analysis, trial.run)
    if not verdict.result.is_final:
        verdict = Verdict(AnalysisResult.INCONCLUSIVE, f"interrupted; {verdict.message}")
    _report(trial, verdict, output)
    raise typer.Exit(_STATUSES[verdict.result])


def _arguments(pairs: list[str]) -> dict[str, str]:
    if not all(pair.find("=") > 0 for pair in pairs):
        raise BadInput("--arg takes NAME=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)


def _templates(path: Path) -> list[Entry]:
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    contents = read_file(str(path), File(str(path), path.stat().st_size, path.read_bytes))
    if contents.problems:
        raise Invalid(*contents.problems)
    if not (entries := [each for each in contents.entries if is_template(each.key)]):
        raise BadInput(f"{path} has no AnalysisTemplate or ClusterAnalysisTemplate")
    return entries


def _choose(entries: list[Entry], name: str | None) -> Entry:
    if name:
        matches = [each for each in entries if each.key.name == name]
    else:
        included = {
            inner.template_name
            for each in entries
            for inner in each.model_as(TemplateDocument).spec.templates
        }
        matches = [each for each in entries if each.key.name not in included] or entries[:1]
    if not matches:
        advice = suggest(name or "", (each.key.name for each in entries))
        raise BadInput(f"the file has no template {name!r}; {advice}")
    if len(matches) > 1:
        advice = "keep one in the file" if name else "choose one with --template"
        raise BadInput(f"there are {' and '.join(str(each.key) for each in matches)}; {advice}")
    return matches[0]


def _resolve(
    chosen: Entry, entries: list[Entry], given: Mapping[str, str], namespace: str
) -> Analysis:
    def blame(message: str) -> Problem:
        return chosen.document.problem(message, "spec", "args")

    args = [{"name": name, "value": value} for name, value in given.items()]
    is_shared = chosen.key.kind == CLUSTER_KIND
    try:
        ref = AnalysisRef.model_validate(
            {"templateName": chosen.key.name, "clusterScope": is_shared, "args": args}
        )
    except ValidationError as error:
        raise BadInput(f"--arg: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    return resolve_analysis(ref, namespace, {each.key: each for each in entries}.get, blame)[0]


def _check_arguments(
    analysis: Analysis, given: Mapping[str, str], built_ins: Mapping[str, str]
) -> None:
    known = [each.name for each in analysis.args]
    for name in sorted(given.keys() - known):
        complain(f"reconciler: the template has no argument {name!r}; {suggest(name, known)}")
    texts = [each.text for metric in analysis.metrics for each in analysis.arguments_of(metric)]
    if missing := sorted(arguments_in(texts) - built_ins.keys()):
        flags = " ".join(f"--arg {name}=VALUE" for name in missing)
        raise BadInput(f"outside a rollout, {analysis.name} needs {flags}")


def _for_a_person(analysis: Analysis) -> Analysis:
    metrics = tuple(
        each.model_copy(update={"count": 1}) if each.is_endless else each
        for each in analysis.metrics
    )
    return analysis.model_copy(update={"metrics": metrics, "retry_after": _RETRY_SECONDS})


@dataclass
class _AdHocRun:
    analysis: Analysis
    built_ins: Mapping[str, str]
    namespace: str
    run: runs.Run

    @property
    def needs_cluster(self) -> bool:
        return any(
            any(PROVIDERS[name].needs_cluster(x) for name, x in metric.provider.items() if x)
            or any(a.secret for a in self.analysis.arguments_of(metric))
            for metric in self.analysis.metrics
        )

    async def until_stopped(self, kube: KubeOptions) -> None:
        work = asyncio.ensure_future(self._measure_all(kube))
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # on Windows
                asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        with suppress(asyncio.CancelledError):
            await work

    async def _measure_all(self, kube: KubeOptions) -> None:
        async def take(name: str) -> None:
            identity = f"analyze/{trial_id}/{name}/{runs.taken(self.run, name)}"
            context = MeasurementContext(self.namespace, identity, api)
            found = await measure(self.analysis, name, self.built_ins, context)
            self.run = runs.record(self.run, name, found)
            kept = self.run.tally(name).recent[-1]
            complain(f"{name}: {kept.result} {kept.value} {kept.message}")

        async def follow(name: str) -> None:
            while (at := runs.due_times(self.analysis, self.run).get(name)) is not None:
                await asyncio.sleep(at - clock.now())
                await take(name)
                if runs.verdict(self.analysis, self.run).result.is_final:
                    for other in set(tasks) - {asyncio.current_task()}:
                        other.cancel()

        trial_id, api = uuid.uuid4().hex, None
        async with AsyncExitStack() as stack:
            if self.needs_cluster:
                from reconciler.kube.client import connect

                api = await stack.enter_async_context(connect(kube.kubeconfig, kube.context))
                await api.version()  # a cluster out of reach is no verdict on the template
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(follow(name)) for name in self.analysis.metric_names]


def _report(trial: _AdHocRun, verdict: Verdict, output: OutputFormat) -> None:
    if output != OutputFormat.JSON:
        say(f"{verdict.result}: {verdict.message}")
        return
    metrics = [
        {
            "name": metric.name,
            "phase": result,
            "dryRun": metric.dry_run,
            "successful": tally.successful,
            "failed": tally.failed,
            "inconclusive": tally.inconclusive,
            "errors": tally.errors,
            "measurements": [
                {"result": each.result, "at": each.at, "value": each.value, "message": each.message}
                for each in tally.recent
            ],
        }
        for metric, tally, result in runs.summaries(trial.analysis, trial.run)
    ]
    print_json({"phase": verdict.result, "message": verdict.message, "metrics": metrics})
