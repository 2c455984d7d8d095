"""A Canary's metrics and webhooks, as AnalysisTemplates and gates."""

import math
from dataclasses import dataclass, field

from reconciler.core.objects import Manifest, dig
from reconciler.importing.argo_analysis import STAND_IN
from reconciler.importing.draft import Draft
from reconciler.importing.fields import Fields
from reconciler.importing.flagger_providers import CarriedQuery
from reconciler.importing.flagger_queries import (
    DURATION,
    SUCCESS_RATE,
    built_in_query,
    for_one_workload,
    from_template,
)
from reconciler.importing.inventory import METRIC_TEMPLATE, Inventory, refusal_of
from reconciler.importing.queries import NotCarried
from reconciler.spec.analysis import GROUP, KIND
from reconciler.spec.scalars import format_duration
from reconciler.spec.tags import tag

_APPROVAL = "became an approval, and the URL is not called; use `reconciler approve`"
_NOT_CALLED = {
    "confirm-rollout": _APPROVAL,
    "confirm-promotion": _APPROVAL,
    "confirm-traffic-increase": _APPROVAL,
    "post-rollout": "is not called; write a command under `hooks.post`",
    "rollback": "is not called; use `reconciler abort`",
    "event": "is not called; notifications are options of `reconciler run`",
}


@dataclass
class Checks:
    draft: Draft
    spec: Fields
    analysis: Fields
    provider: str
    inventory: Inventory
    _hooks: dict[str, list[Fields]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._seconds = max(10, self.analysis.seconds("interval", 60))  # Flagger's least
        self._interval = format_duration(self._seconds)
        self._tolerated = max(1, self.analysis.whole("threshold")) - 1
        self._address = self.spec.text("metricsServer")
        for hook in self.analysis.each("webhooks"):
            kind = hook.text("type") or "rollout"
            self._hooks.setdefault(kind, []).append(hook)
            if kind not in ("rollout", "pre-rollout"):
                hook.leave(None, _NOT_CALLED.get(kind, "is of an unknown type, and is not called"))

    def asks(self, kind: str) -> bool:
        return kind in self._hooks

    def before(self) -> Manifest:
        return self._gate("-pre-rollout", [], self._hooks.get("pre-rollout", []), 0)

    def during(self, iterations: int) -> Manifest:
        metrics, hooks = self.analysis.each("metrics"), self._hooks.get("rollout", [])
        pause = {"pause": format_duration(self._seconds * iterations)}
        return pause | self._gate("-checks", metrics, hooks, iterations)

    def _gate(
        self, suffix: str, metrics: list[Fields], hooks: list[Fields], times: int
    ) -> Manifest:
        gate: Manifest = {}
        carried: list[Manifest] = []
        arguments: list[Manifest] = []
        for check in (*hooks, *metrics):
            try:
                metric, needed = (
                    (self._webhook(check, times), [])
                    if check in hooks
                    else self._metric(check, times)
                )
                if refusal := refusal_of(self._template(suffix, [metric], needed)):
                    raise NotCarried(f"cannot run here ({refusal.partition(': ')[2]}); rewrite it")
            except NotCarried as reason:
                check.leave(None, f"{reason}; {STAND_IN}")
                gate["approval"] = True
                continue
            if any(each["name"] == metric["name"] for each in carried):
                metric["name"] += f"-{len(carried) + 1}"
            carried.append(metric)
            arguments += [each for each in needed if each not in arguments]
        if not carried:
            return gate
        self.draft.made.append(self._template(suffix, carried, arguments))
        self.draft.policy["onInconclusive"] = "rollback"  # to Flagger, no data is a failure
        return {"analysis": [{"templateName": self.draft.name + suffix}]} | gate

    def _template(self, suffix: str, metrics: list[Manifest], args: list[Manifest]) -> Manifest:
        spec = ({"args": args} if args else {}) | {"metrics": metrics}
        return self.draft.document(f"{GROUP}/v1alpha1", KIND, spec, suffix)

    def _webhook(self, hook: Fields, is_repeated: int) -> Manifest:
        """One that is repeated goes on while its stage lasts, as it may make the load."""
        hook.take("muteAlert")
        body = {"name": self.draft.origin.source.key.name, "namespace": self.draft.namespace}
        web = {"url": hook.required("url"), "method": "POST"}
        more: Manifest = {"jsonBody": body | {"phase": "Progressing"} | hook.pick("metadata")}
        if seconds := hook.seconds("timeout"):
            more["timeoutSeconds"] = math.ceil(seconds)
        if hook.flag("disableTLS"):
            more["insecure"] = True
        return {
            "name": hook.required("name"),
            **({"interval": self._interval} if is_repeated else {}),
            "consecutiveErrorLimit": self._tolerated + hook.whole("retries"),
            "provider": {"web": web | more},
        }

    def _metric(self, metric: Fields, times: int) -> tuple[Manifest, list[Manifest]]:
        name, window = metric.required("name"), metric.text("interval") or "1m"
        if "templateRef" in metric:
            query = self._templated(metric, window)
        elif name in (SUCCESS_RATE, DURATION):
            prometheus = {"address": self._address} if self._address else {}
            prometheus["query"] = built_in_query(name, self.provider, window)
            query = CarriedQuery("prometheus", prometheus)
        else:
            raise NotCarried(f"write it as a metric that selects {tag('revision-name')}")
        if self.draft.is_in_place:
            query.options["query"] = for_one_workload(query.options["query"], self.draft)
        if query.kind == "prometheus" and "address" not in query.options:
            advice = "names no metricsServer; give the controller ARGO_ROLLOUTS_PROMETHEUS_ADDRESS"
            self.spec.remark(None, advice)
        limits = ("failureLimit", "inconclusiveLimit", "consecutiveErrorLimit")
        return {
            "name": name,
            "initialDelay": self._interval,
            "interval": self._interval,
            "consecutiveSuccessLimit": times,
            **dict.fromkeys(limits, self._tolerated),
            "successCondition": _condition(metric, query.value, is_least=name == SUCCESS_RATE),
            "provider": {query.kind: query.options},
        }, query.arguments

    def _templated(self, metric: Fields, window: str) -> CarriedQuery:
        ref = metric.at("templateRef")
        name, namespace = ref.required("name"), ref.text("namespace") or self.draft.namespace
        if not (source := self.inventory.find(METRIC_TEMPLATE, namespace, name)):
            raise NotCarried(f"import the MetricTemplate {namespace}/{name} as well")
        own = metric.mapping("templateVariables")
        variables = {f"variables.{key}": str(value) for key, value in own.items()} | {
            "name": self.draft.origin.source.key.name,
            "namespace": tag("namespace"),
            "service": tag("service"),
            "ingress": str(dig(self.spec.value, "ingressRef", "name", default=self.draft.name)),
            "interval": window,
        }
        return from_template(source, variables, self.draft)


def _condition(metric: Fields, value: str, *, is_least: bool) -> str:
    span = metric.at("thresholdRange")
    bounds = {">=": span.number("min"), "<=": span.number("max")}
    threshold = metric.number("threshold") or 0
    if "thresholdRange" not in metric:
        bounds = {">=" if is_least else "<=": threshold}
    parts = [f"{value} {sign} {x:.15g}" for sign, x in bounds.items() if x is not None]
    if not parts:
        raise NotCarried("has no bound; give it one")
    return " && ".join(parts)
