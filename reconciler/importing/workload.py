"""What Deployments and Rollouts have in common: pods, their number and their pace."""

from reconciler.core.errors import BadInput, Invalid, Problem
from reconciler.core.objects import Manifest
from reconciler.importing.draft import Draft, service_name
from reconciler.importing.fields import Fields, SourceObject
from reconciler.importing.tidy import SET_BY_A_SERVER, tidy_template, without_marks
from reconciler.spec import reloader
from reconciler.spec.pod_template import check_pod_template
from reconciler.spec.scalars import format_duration

_USUAL_STEP = "25%"  # of Deployments and Rollouts alike
_USUAL_DEADLINE = 600


def from_deployment(source: SourceObject) -> Draft:
    deployment = source.read()
    itself = ("Deployment", source.key.name)
    draft = Draft(deployment, service_name(source.key.name), workload=itself, scaled=itself)
    draft.replaces.append(source.key)
    spec = deployment.at("spec")
    draft.labels = labels_of(deployment)
    draft.spec["template"] = template_of(spec)
    read_size(draft, spec)
    read_strategy(draft, spec.at("strategy"))
    return draft


def labels_of(whole: Fields) -> Manifest:
    """Reads all of its metadata."""
    metadata = whole.at("metadata")
    metadata.pick("name", "namespace", *SET_BY_A_SERVER)
    annotations = metadata.at("annotations")
    others = [x for x in without_marks(annotations.value) if x not in reloader.ANNOTATIONS]
    annotations.pick(*(annotations.value.keys() - set(others)))
    for name in others:
        annotations.leave(name, "is not passed on; check who reads it")
    return without_marks(metadata.mapping("labels"))


def template_of(spec: Fields) -> Manifest:
    spec.take("selector")  # each revision gets one of its own
    if "template" not in spec:
        raise spec.fault("template", "is required; of a Kustomize patch, import the build")
    template, faults = check_pod_template(spec.take("template"))
    if faults:
        notes = [spec.source.note((*spec.location, "template", *at), text) for at, text in faults]
        problems = [Problem(x.place, f"{x.subject}: {x.advice}") for x in notes if x.place]
        raise Invalid(*problems) if problems else BadInput(str(notes[0]))
    return tidy_template(template) if spec.source.is_export else template


def read_size(draft: Draft, spec: Fields) -> None:
    draft.spec["replicas"] = spec.whole("replicas", 1)
    if seconds := spec.whole("minReadySeconds"):
        draft.spec["minReadySeconds"] = seconds
    read_deadline(draft, spec)
    spec.take_if("revisionHistoryLimit", 10)
    spec.take_if("paused", False)


def read_deadline(draft: Draft, spec: Fields) -> None:
    if (seconds := spec.whole("progressDeadlineSeconds", _USUAL_DEADLINE)) != _USUAL_DEADLINE:
        draft.policy["progressDeadline"] = format_duration(min(seconds, 366 * 86400))


def read_strategy(draft: Draft, strategy: Fields) -> None:
    if strategy.value.get("type") == "Recreate":
        draft.policy["strategy"] = strategy.text("type").lower()
    else:
        strategy.take_if("type", "RollingUpdate")
        read_pace(draft, strategy.at("rollingUpdate"))


def read_pace(
    draft: Draft, limits: Fields, usual_surge: str = _USUAL_STEP, usual_step: str = _USUAL_STEP
) -> None:
    step = limits.amount("maxSurge", usual_surge)
    if step.number:
        limits.take_if("maxUnavailable", 0, "0", "0%", usual_step)
    else:
        draft.policy["strategy"] = "resourceUtil"
        step = limits.amount("maxUnavailable", usual_step)
    draft.policy["surge"] = str(step) if step.percent and step.number else int(step.number) or 1
