"""A canary's steps happen one after another. A stage is a level together with its gates."""

import math
from dataclasses import dataclass, field

from reconciler.core.objects import Manifest
from reconciler.importing.argo_analysis import analysis_gate, experiment_gate
from reconciler.importing.draft import Draft
from reconciler.importing.fields import Fields
from reconciler.importing.inventory import Inventory
from reconciler.importing.matches import header_match
from reconciler.spec.scalars import format_duration

_GATES = {"pause", "analysis", "experiment", "approval"}


@dataclass
class Steps:
    draft: Draft
    inventory: Inventory
    full_weight: int
    before_traffic: int = 0  # how many steps there are before the first with traffic
    _level: Manifest = field(default_factory=lambda: {"traffic": 0})
    _routes: dict[str, str] = field(default_factory=dict)  # the names of the header and the mirror
    _stages: list[Manifest] = field(default_factory=list)
    _is_new: bool = False  # whether the level has yet to become a stage

    def as_stages(self, steps: list[Fields]) -> list[Manifest]:
        for step in steps:
            self._read(step)
            self.before_traffic += not self._level["traffic"]
        if self._is_new and self._level["traffic"] < 100:
            self._add({})
        return self._stages

    def _read(self, step: Fields) -> None:
        if "setWeight" in step:
            self._set_weight(step)
        elif "setCanaryScale" in step:
            self._set_scale(step.at("setCanaryScale"))
        elif "setHeaderRoute" in step:
            route = step.at("setHeaderRoute")
            self._set_routing("header", route, _header(route, self.draft.ingress_router))
        elif "setMirrorRoute" in step:
            route = step.at("setMirrorRoute")
            self._set_routing("mirror", route, _mirror(route))
        elif "pause" in step.value:
            pause = step.at("pause")
            length = {"pause": format_duration(pause.seconds("duration"))}
            self._add(length if "duration" in pause else {"approval": True})
        elif "analysis" in step:
            self._add(analysis_gate(self.draft, step.at("analysis"), self.inventory))
        elif "experiment" in step:
            self._add(experiment_gate(self.draft, step.at("experiment"), self.inventory))
        else:
            step.leave(None, "we have no such step, so an approval stands in its place")
            self._add({"approval": True})

    def _set_weight(self, step: Fields) -> None:
        weight = step.whole("setWeight")
        traffic = min(100, math.ceil(weight * 100 / self.full_weight))
        if traffic < self._level["traffic"]:
            step.remark(
                "setWeight", f"traffic never falls, so it stays at {self._level['traffic']}%"
            )
            return
        if traffic * self.full_weight != weight * 100:
            step.remark("setWeight", f"traffic is in whole percents, so this is {traffic}%")
        if self._is_new and self._level["traffic"]:
            self._add({})
        self._level["traffic"], self._is_new = traffic, True

    def _set_scale(self, scale: Fields) -> None:
        self._level.pop("replicas", None)
        scale.take("matchTrafficWeight")
        if "replicas" in scale:
            self._level["replicas"] = scale.whole("replicas")
        elif "weight" in scale:
            self._level["replicas"] = f"{scale.whole('weight') * 100 / self.full_weight:g}%"
        self._is_new = True

    def _set_routing(self, kind: str, route: Fields, value: object) -> None:
        name = route.text("name")
        if "match" not in route:  # which removes the route of this name
            for each in [each for each, named in self._routes.items() if named == name]:
                del self._level[each], self._routes[each]
        elif value and self._routes.setdefault(kind, name) != name:
            route.leave(None, f"a stage has one {kind}, and the earlier one stays")
        elif value:
            self._level[kind], self._is_new = value, True

    def _add(self, gate: Manifest) -> None:
        """A stage's gates run side by side, and only its approval comes after the others."""
        last = self._stages[-1] if self._stages and not self._is_new else {}
        if gate.keys() == {"approval"} and last.keys() & _GATES and "approval" not in last:
            last |= gate
            return
        level = {"traffic": self._level["traffic"]}
        if self._routes and not level["traffic"]:
            level["replicas"] = 1
        self._stages.append(level | self._level | gate)
        self._is_new = False


def _header(route: Fields, router: str) -> Manifest | None:
    matches = route.each("match")
    if len(matches) == 1:
        name, test = matches[0].required("headerName"), matches[0].at("headerValue")
        if found := header_match(name, test, router).get("header"):
            return dict(found)
    if matches:
        route.leave("match", "a stage matches one header; write its `header` yourself")
    return None


def _mirror(route: Fields) -> str | None:
    """A copy has side effects, so one that was meant for some requests is not widened to all."""
    percent = route.whole("percentage", 100)
    everything: list[Manifest] = [{}, {"path": {"prefix": "/"}}]
    if any(each.value in everything for each in route.each("match")):
        route.take("match")
        return f"{percent}%"
    if "match" in route:
        advice = "a mirror copies requests of every kind, so it is left out; if that is safe, add"
        route.leave("match", f"{advice} `mirror: {percent}%`")
    return None
