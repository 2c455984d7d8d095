"""A policy's stages as one service meets them: their analyses, and whether they fit."""

from collections.abc import Iterator
from functools import partial

from reconciler.core.errors import Invalid
from reconciler.declarations.entry import Entry, Find
from reconciler.repository.resolving.analyses import resolve_analysis
from reconciler.repository.resolving.experiments import resolve_step
from reconciler.repository.resolving.overrides import PolicyOverrides
from reconciler.repository.resolving.scaling import infeasible_at_any_size
from reconciler.routers.common.abilities import cannot_route_stage
from reconciler.spec.analysis import Analysis, AnalysisRef
from reconciler.spec.policy import Policy, PolicyDocument
from reconciler.spec.resolved import Service, analysis_key
from reconciler.spec.schema import Location


def policy_analyses(
    spec: Policy, tailoring: PolicyOverrides, namespace: str, find: Find
) -> tuple[dict[str, Analysis], list[Entry]]:
    places: list[tuple[Location, AnalysisRef, bool]] = [
        *((("analysis", index), ref, True) for index, ref in enumerate(spec.analysis)),
        *(
            (("stages", number, "analysis", index), ref, bool(stage.pause))
            for number, stage in enumerate(spec.stages)
            for index, ref in enumerate(stage.analysis)
        ),
    ]
    analyses: dict[str, Analysis] = {}
    used = []
    for number, stage in enumerate(spec.stages):
        if step := stage.experiment:
            blame = partial(tailoring.blame, ("stages", number, "experiment"))
            named, entries = resolve_step(step, namespace, find, blame)
            analyses |= {analysis_key(step) + name: each for name, each in named.items()}
            used += entries
    for location, ref, has_an_end in places:
        blame = partial(tailoring.blame, location)
        analysis, entries = resolve_analysis(ref, namespace, find, blame)
        if analysis.is_endless and not has_an_end:
            advice = "give its metrics a count, or the stage a pause"
            raise Invalid(blame(f"{analysis.name} would never end: {advice}"))
        for each in analysis.metrics:
            if each.wanted is None and each.failure_limit < 0 and not each.dry_run:
                raise Invalid(
                    blame(f"{each.name} could fail for ever: give it a count or a failureLimit")
                )
        analyses[analysis_key(ref)] = analysis
        used += entries
    return analyses, used


def check_stages(service: Service, tailoring: PolicyOverrides) -> None:
    def faults(service: Service) -> list[tuple[int, str]]:
        return [*infeasible_at_any_size(service), *_unroutable(service)]

    if found := faults(service):
        anyway = dict(faults(service.but(policy=tailoring.shared.model_as(PolicyDocument).spec)))
        problems = (
            tailoring.blame(("stages", index), message)
            if index in anyway
            else tailoring.blame_overrides(index, message)
            for index, message in found
        )
        raise Invalid(*problems)


def _unroutable(service: Service) -> Iterator[tuple[int, str]]:
    for index, stage in enumerate(service.policy.stages):
        if reason := cannot_route_stage(service, stage):
            yield index, reason
        templates = stage.experiment.templates if stage.experiment else ()
        if templates and service.roles:
            yield index, "an experiment copies one pod template, and the service has roles"
        if not service.routes and any(each.weight for each in templates):
            yield index, "an experiment's weight needs a route, and the service has none"
