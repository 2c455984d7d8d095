"""A plan as a pull request's comment. Whatever a document says appears only as code."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from reconciler.core.objects import ServiceKey
from reconciler.core.text import counted, one_line
from reconciler.kube.change import Change
from reconciler.plan import wording
from reconciler.plan.plan import Plan, ServicePlan

MARKER = "<!-- reconciler-plan -->"  # by which CI finds the comment to update
MAX_CHARACTERS = 60_000  # GitHub takes 65,536
_SECTION = 6_000  # characters, so that no one list crowds out the others
_POLICY_SECTION = 24_000
_CHARTS = 2_000  # characters of Mermaid on a page, past which GitLab asks before it draws
_MOST_ROWS = 30
_MOST_BARS = 10
_SHORTEST_AXIS = 8  # on a shorter one, Mermaid marks half pods
_CUT = "_The rest does not fit in a comment. `reconciler plan` prints all of it._"

T = TypeVar("T")


def markdown(plan: Plan) -> str:
    """The most important comes first, so that a cut costs the least."""
    blocks = list(filter(None, _blocks(plan)))
    kept = _fitting(blocks, MAX_CHARACTERS - len(MARKER) - len(_CUT) - 4)
    return f"{MARKER}\n" + "\n\n".join(kept if kept == blocks else [*kept, _CUT]) + "\n"


def _blocks(plan: Plan) -> Iterator[str]:
    yield f"## Plan: {wording.summary(plan)}"
    yield _list(":x: Problems", [_code(problem) for problem in plan.problems])
    warned: dict[str, list[ServiceKey]] = {}
    for service in plan.services:
        for warning in service.warnings:
            warned.setdefault(warning, []).append(service.key)
    yield _list(":warning: Warnings", _grouped(warned, "in", _SECTION), _SECTION)
    yield _list("Notes", [_code(note) for note in plan.notes])
    touched = _grouped(plan.policies, "touches", _POLICY_SECTION)
    yield _list("Changed policies", touched, _POLICY_SECTION)
    if len(plan.services) > 1:
        yield _overview(plan.services)
    tried = [f"{x.change} {_code(x.name)}: {_code(x.effect)}" for x in plan.experiments]
    yield _list("Experiments", tried)
    yield _list("Other objects", [_object(plan, each) for each in plan.objects])
    room = _CHARTS
    for service in plan.services:
        yield "\n".join(_service(service))
        if len(service.stages) > 1 and room > 0:
            room -= len(chart := _chart(service))
            yield chart if room >= 0 else ""
    for service in plan.services:
        yield _folded(f"Patches of {service.key}", wording.service_patches(service))
    yield _folded("Other patches", wording.patch_lines(c for c in plan.objects if c.operations))


def _object(plan: Plan, change: Change) -> str:
    fields = _fitting(map(_code, plan.fields.get(change.target, ())), _SECTION // len(plan.objects))
    left = len(plan.fields.get(change.target, ())) - len(fields)
    lines = [*fields, *([f"and {counted(left, 'more line')}"] if fields and left else [])]
    return "\n  - ".join([f"{change.verb} {_code(change.target)}", *lines])


def _overview(services: Sequence[ServicePlan]) -> str:
    rows = [
        (_code(s.key).replace("|", "\\|"), s.change, str(len(s.stages)), str(s.peak_pods))
        for s in services
    ]
    lines = _fitting([_row(row) for row in rows], _SECTION)
    more = f"\n\n\N{HORIZONTAL ELLIPSIS} and {len(rows) - len(lines)} more"
    head = "| service | change | stages | peak pods |\n|---|---|--:|--:|\n"
    return head + "\n".join(lines) + (more if len(lines) < len(rows) else "")


def _service(service: ServicePlan) -> Iterator[str]:
    yield f"### {_code(service.key)}: {wording.headline(service)}"
    if facts := [*map(_code, service.what), *(f"waits: {_code(text)}" for text in service.waits)]:
        yield f"\n{_bullets(facts, _SECTION)}"
    if service.stages:
        rows = wording.rows(service)
        shown = {*_spread(rows, _MOST_ROWS), *(row for row in rows if row[-1])}
        yield f"\n{_row(wording.columns(service))}\n|--:|--:|--:|--:|---|"
        yield from (_row(row) for row in rows if row in shown)
        if len(shown) < len(rows):
            yield f"\nThese are {len(shown)} of its {len(rows)} stages, with all that have a gate."
    if service.change != "delete":
        yield f"\n{wording.cost(service)}"


def _chart(service: ServicePlan) -> str:
    """All pods are drawn first and the new ones over them, which reads as stacked bars."""
    stages = _spread(service.stages, _MOST_BARS)
    numbers = _spread(range(1, len(service.stages) + 1), _MOST_BARS)
    pods = [wording.pods_by_role(service, number - 1).values() for number in numbers]
    labels = (f'"{n}: {stage.traffic}%"' for n, stage in zip(numbers, stages, strict=True))
    colours = '{"xyChart": {"plotColorPalette": "#9aa4af, #2f81f7, #e5534b"}}'
    unit, peak = wording.unit(service), service.peak_groups or service.peak_pods
    return f"""```mermaid
%%{{init: {{"xyChart": {{"height": 340}}, "themeVariables": {colours}}}}}%%
xychart-beta
title "New {unit} (blue), old {unit} (grey), peak (red)"
x-axis "stage: traffic" [{", ".join(labels)}]
y-axis "{unit}" 0 --> {max(peak + 1, _SHORTEST_AXIS)}
bar {[sum(map(sum, each)) for each in pods]}
bar {[sum(mix.new for mix in each) for each in pods]}
line {[peak for _ in stages]}
```"""


def _spread(items: Sequence[T], most: int) -> Sequence[T]:
    """At most `most` items, evenly spaced from the first to the last."""
    if len(items) <= most:
        return items
    return [items[round(i * (len(items) - 1) / (most - 1))] for i in range(most)]


def _fitting(parts: Iterable[str], room: int) -> list[str]:
    """The first parts that fit, with two characters between them."""
    kept = []
    for part in parts:
        if (room := room - len(part) - 2) < 0:
            break
        kept.append(part)
    return kept


def _grouped(groups: Mapping[str, list[ServiceKey]], verb: str, room: int) -> list[str]:
    lines = []
    for text, keys in groups.items():
        names = _fitting(map(_code, keys), max(200, (room - 1000) // len(groups)))
        more = f" and {len(keys) - len(names)} more" if len(names) < len(keys) else ""
        lines.append(f"{_code(text)} {verb} {', '.join(names)}{more}")
    return lines


def _list(title: str, items: list[str], room: int = _SECTION) -> str:
    return f"### {title}\n\n{_bullets(items, room)}" if items else ""


def _bullets(items: list[str], room: int) -> str:
    kept = _fitting(items, room)
    if left := len(items) - len(kept):
        kept.append(f"\N{HORIZONTAL ELLIPSIS} and {left} more")
    return "\n".join(f"- {item}" for item in kept)


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _folded(summary: str, patch_lines: Iterable[str]) -> str:
    lines = [line if len(line) <= 2000 else f"{line[:2000]} (cut)" for line in patch_lines]
    if not lines:
        return ""
    kept = _fitting(lines, 3 * _SECTION)
    if left := len(lines) - len(kept):
        kept.append(f"# and {counted(left, 'more line')}")
    text = "\n".join(kept)
    fence = _ticks(text, 3)
    return f"<details><summary>{summary}</summary>\n\n{fence}\n{text}\n{fence}\n\n</details>"


def _code(value: object) -> str:
    text = one_line(str(value), 400)
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
