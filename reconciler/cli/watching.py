"""`reconciler status --watch`: a screen that keeps itself fresh, or a line for each change."""

import json
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from reconciler.cli.options import OutputFormat
from reconciler.cli.output import STYLES, complain, say, table_lines
from reconciler.cli.overview import COLUMNS, AnyStatus, Overview, as_json, cells
from reconciler.cli.polling import Poller
from reconciler.core.text import one_line
from reconciler.git.clone import Clone, Commit
from reconciler.rollout.progress import Phase
from reconciler.status.commits import Where, name_of
from reconciler.status.record import BRANCH, Address, Status

_MOST_COMMITS = 1000  # of more at once, the earlier ones are told as one
_MOST_PROBLEMS = 3
_BAR = 20


def watch(clone: Clone, overview: Overview, interval: float, output: OutputFormat) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if output == OutputFormat.TABLE and sys.stdout.isatty() and not Console().is_dumb_terminal:
            _on_screen(clone, overview, interval)
        else:
            _in_lines(clone, overview, interval, output)


def _on_screen(clone: Clone, overview: Overview, interval: float) -> None:
    def poll() -> Overview:
        nonlocal overview
        snapshot = overview.snapshot.at(clone, clone.fetch(BRANCH))
        if snapshot.tip != overview.snapshot.tip:
            overview = replace(overview, snapshot=snapshot)
        return overview

    poller = Poller(poll, interval, quiet=True)
    with Live(Screen(overview), auto_refresh=False) as live:
        for found in poller.until():
            live.update(Screen(found, poller.trouble), refresh=True)


def _in_lines(clone: Clone, overview: Overview, interval: float, output: OutputFormat) -> None:
    problems = set(overview.problems)

    def poll() -> None:
        nonlocal overview, problems
        for each in _commits_since(clone, overview.snapshot.tip):  # so that no stage is skipped
            before, overview = (
                overview,
                replace(overview, snapshot=overview.snapshot.at(clone, each)),
            )
            for change in overview.changes_since(before.snapshot):
                _print_change(*change, output)
        complain(*(each for each in overview.problems if each not in problems))
        problems = set(overview.problems)

    for service in overview.worst_first:
        _print_change(*service, output)
    for experiment in overview.experiments.items():
        _print_change(*experiment, output)
    for plain in overview.objects.items():
        _print_change(*plain, output)
    complain(*overview.problems)
    for _ in Poller(poll, interval).until():
        sys.stdout.flush()


def _commits_since(clone: Clone, known: str) -> Sequence[Commit | None]:
    """Oldest first. None if the branch is gone."""
    tip = clone.fetch(BRANCH)
    if not tip or (known not in ("", tip.id) and not clone.descends(tip.id, known)):
        return [tip]
    summary = takewhile(lambda each: each.id != known, clone.log(tip.id))
    return list(islice(summary, _MOST_COMMITS))[::-1]


def _print_change(where: Where, status: AnyStatus | None, output: OutputFormat) -> None:
    kind = "service" if isinstance(where, Address) else "experiment"  # or an object's own
    if output == OutputFormat.JSON:
        print(json.dumps({"kind": kind, **as_json(where, status)}))
    elif isinstance(where, Address) and isinstance(status, Status):
        say(" ".join([status.time or "-", *cells(where, status), status.message]))
    else:
        time, summary = (
            (status.time, f"{status.phase} {status.message}") if status else ("", "Removed")
        )
        say(f"{time or '-'} {where.cluster} {name_of(where)} {summary}")


@dataclass(frozen=True)
class Screen:
    """As much as fits, worst first. Only that much is laid out, however many services there are."""

    overview: Overview
    trouble: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room, width = max(2, options.size.height - 1), options.max_width
        lines = chain(
            self._heading(),
            self._objects(Phase.FAILED, Phase.DEGRADED),
            self._services(console, width, room),
            self._experiments(),
            self._objects(Phase.PROGRESSING, Phase.HEALTHY),
        )
        shown = list(islice(lines, room + 1))
        if len(shown) > room:
            shown[room - 1 :] = [Text("… `reconciler status` lists them all", "dim")]
        for line in shown:
            line.truncate(width, overflow="ellipsis")
            yield line

    def _heading(self) -> Iterator[Text]:
        counts = Counter(status.phase for _, status in self.overview.worst_first)
        counts.update(status.phase for status in self.overview.objects.values())
        parts = [Text(f"{n:,} {phase}", STYLES.get(phase, "")) for phase, n in counts.items()]
        yield Text(", ").join(parts) if parts else Text(f"No service is on {BRANCH} yet.")
        if self.trouble:
            yield Text(f"This may be out of date; trying again: {one_line(self.trouble)}", "red")
        problems = self.overview.problems
        yield from (Text(one_line(each), "red") for each in problems[:_MOST_PROBLEMS])
        if len(problems) > _MOST_PROBLEMS:
            yield Text(f"and {len(problems) - _MOST_PROBLEMS:,} more", "red")

    def _services(self, console: Console, width: int, room: int) -> Iterator[Text]:
        if not (worst := self.overview.worst_first[:room]):
            return
        head, *rows = table_lines(COLUMNS, (cells(*each) for each in worst))
        yield Text.assemble(*head)
        for row, (_, status) in zip(rows, worst, strict=True):
            line = Text.assemble(*row)
            if status.phase == Phase.HEALTHY:
                yield line
                continue
            full = status.traffic * _BAR // 100
            yield (
                line + Text("█" * full + "░" * (_BAR - full)) if len(line) + _BAR <= width else line
            )
            for part in Text(one_line(status.message, 2000)).wrap(console, max(1, width - 2)):
                yield Text(f"  {part.plain}", "dim")

    def _experiments(self) -> Iterator[Text]:
        for where, each in self.overview.experiments.items():
            text = f"{where.cluster} experiment {where.name}: {each.phase}, {each.message}"
            yield Text(one_line(text), STYLES.get(each.phase, ""))

    def _objects(self, *phases: Phase) -> Iterator[Text]:
        for where, each in self.overview.objects.items():
            if each.phase in phases:
                text = f"{where.cluster} {where.key}: {each.phase}, {each.message}"
                yield Text(one_line(text), STYLES.get(each.phase, ""))
