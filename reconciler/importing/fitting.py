"""Other tools have no pod budget, so their stages may need one that is larger, or other pods."""

from collections.abc import Iterator
from itertools import pairwise

from pydantic import ValidationError

from reconciler.core.objects import Manifest
from reconciler.importing.draft import Draft
from reconciler.repository.resolving.scaling import infeasible_between
from reconciler.rollout.budget import pods_for
from reconciler.routers import router_for_route
from reconciler.spec.policy import Policy, Stage
from reconciler.spec.scalars import MAX_REPLICAS, Amount
from reconciler.spec.service import Route

_HEADER_AND_MIRROR = ("header", "cookie", "mirror")
_LARGER_SURGES = (1, 2, "10%", "20%", "25%", "34%", "50%", "75%", "100%")


def fit_stages(draft: Draft) -> None:
    if draft.is_in_place:
        _fit_in_place(draft)
    if draft.is_in_place or not draft.stages:
        return
    if scaling := draft.spec.get("autoscaling"):
        least, most = max(1, scaling["min"]), min(scaling["max"], MAX_REPLICAS)
    else:
        least = most = min(draft.spec["replicas"], MAX_REPLICAS)
    for stage in draft.stages:
        _fit_routes(draft, stage)
        if "experiment" in stage:
            _fit_experiment(draft, stage)
        _fit_pods(draft, stage, range(least, most + 1))
    for policy, stages, advice in _attempts(draft):
        try:
            whole = Policy.model_validate(policy | {"stages": stages})
        except ValidationError:
            return  # no surge mends that, and the check of the output will name it
        if not infeasible_between(whole, least, most):
            draft.policy, draft.stages = policy, stages
            if advice:
                draft.origin.remark(None, advice)
            return


def _fit_in_place(draft: Draft) -> None:
    """There is no spare pod, so a stage is only a share of the pods, and all of them serve."""
    draft.policy = _without(_without(draft.policy, "strategy"), "surge")
    for stage in draft.stages:
        _fit_routes(draft, stage)
        if stage.pop("experiment", None):
            stage |= {"approval": True, "replicas": 1}
            draft.origin.remark(None, "an experiment needs spare pods, so it became an approval")
        if stage.pop("replicas", None) and not stage["traffic"]:
            stage["traffic"] = 1
            advice = "a pod that is updated in place serves at once, so a stage without traffic"
            draft.origin.remark(None, f"{advice} now updates 1% of the pods, and at least one")
    for before, stage in pairwise(draft.stages):
        stage["traffic"] = max(before["traffic"], stage["traffic"])


def _fit_routes(draft: Draft, stage: Manifest) -> None:
    if stage["traffic"] or stage.get("replicas"):
        stage |= draft.match
    for name in (each for each in _HEADER_AND_MIRROR if each in stage):
        if not draft.spec.get("routes"):
            del stage[name]
            draft.origin.remark(None, f"a stage's {name} needs a route; add one, and then `{name}`")
        elif reason := _unroutable(draft, name, stage[name]):
            del stage[name]
            draft.origin.remark(None, f"a stage's {name} is left out: {reason}")


def _unroutable(draft: Draft, name: str, value: object) -> str:
    try:
        stage = Stage.model_validate({"replicas": 1, name: value})
    except ValidationError as error:
        return error.errors()[0]["msg"].removeprefix("Value error, ")
    for route in (Route(router=x["router"]) for x in draft.spec["routes"] if "router" in x):
        if reason := router_for_route(route).stage_fault(stage):
            return reason
        if stage.mirror:
            return f"{route.router} cannot mirror"
    return ""


def _fit_experiment(draft: Draft, stage: Manifest) -> None:
    step = stage["experiment"]
    analyses = step.get("analyses", [])
    if not (step.get("duration") or any(each.get("requiredForCompletion") for each in analyses)):
        del stage["experiment"]
        stage["approval"] = True
        if not stage["traffic"]:
            stage.setdefault("replicas", 1)
        advice = "an experiment with no end became a stage that runs the new revision"
        draft.origin.remark(None, f"{advice} until an approval; to keep it, give it a duration")
    elif not draft.spec.get("routes") and any(each.get("weight") for each in step["templates"]):
        step["templates"] = [_without(each, "weight") for each in step["templates"]]
        advice = (
            "an experiment's weight needs a route, so it is left out and its pods get no requests"
        )
        draft.origin.remark(None, f"{advice}; an approval follows the experiment")
        stage["approval"] = True


def _without(mapping: Manifest, field: str) -> Manifest:
    return {name: value for name, value in mapping.items() if name != field}


def _fit_pods(draft: Draft, stage: Manifest, sizes: range) -> None:
    if "replicas" in stage:
        pods = Amount.parse(stage["replicas"])
        if any(pods.rounded_up(size) < pods_for(stage["traffic"], size) for size in sizes):
            del stage["replicas"]
            advice = f"at {stage['traffic']}%, the new revision gets the pods that this share needs"
            draft.origin.remark(None, f"{advice}, which is more than it had")


def _attempts(draft: Draft) -> Iterator[tuple[Manifest, list[Manifest], str]]:
    """From the least change to the most."""
    yield draft.policy, draft.stages, ""
    if draft.policy.get("strategy") == "resourceUtil":
        advice = "with no spare pod, traffic moves in whole pods, so the weights became `replicas`"
        yield draft.policy, [_in_whole_pods(stage) for stage in draft.stages], advice
    policy = _without(draft.policy, "strategy")
    for surge in _LARGER_SURGES:
        advice = f"its stages need spare pods, so `surge` is {surge}; check that there is room"
        yield policy | {"surge": surge}, draft.stages, advice


def _in_whole_pods(stage: Manifest) -> Manifest:
    if "replicas" in stage or not stage["traffic"]:
        return stage
    return {"replicas": f"{stage['traffic']}%"} | _without(stage, "traffic")
