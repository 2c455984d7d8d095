"""The desired state of one service at each commit, read as its controller reads it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile

from reconciler.core.errors import Problem
from reconciler.core.objects import Manifest, ObjectKey
from reconciler.declarations.service import Declared
from reconciler.git.history import History
from reconciler.health import may_have_health
from reconciler.repository.blame import MAX_COMMITS
from reconciler.repository.loader import Loader
from reconciler.repository.reading.parse_cache import ParseCache
from reconciler.spec.scalars import suggest
from reconciler.status.objects import fingerprint_of
from reconciler.status.record import Address


@dataclass(frozen=True)
class DesiredState:
    declared: Declared | None = None
    problems: tuple[Problem, ...] = ()  # those that may be the service's own
    hint: str = ""  # if no document has its name
    is_broken: bool = False
    plain: Mapping[ObjectKey, Manifest] = field(default_factory=dict, repr=False)

    @cached_property
    def objects(self) -> dict[ObjectKey, str]:
        """The fingerprints of the plain objects that may have a health."""
        return {key: fingerprint_of(x) for key, x in self.plain.items() if may_have_health(x)}

    @property
    def fingerprint(self) -> str:
        return self.declared.service.fingerprint if self.declared else ""


class DesiredStates:
    def __init__(
        self, history: History, root: str, address: Address, parse_cache: ParseCache
    ) -> None:
        self.history, self.root, self.key = history, root, address.service
        self._loader, self._parse_cache = (
            Loader(root, address.cluster, history, parse_cache=parse_cache),
            parse_cache,
        )
        self._known: dict[str, DesiredState] = {}

    def at(self, commit: str) -> DesiredState:
        if commit not in self._known:
            if not self.history.resolve(commit):  # a force-push has taken it away
                return DesiredState()
            self._known[commit] = self._read(commit)
        return self._known[commit]

    def changed_between(self, since: str, until: str) -> bool:
        """A commit between them asked for something else, which the controller may yet report."""
        wanted, read = self.at(until), self.history.read
        paths = wanted.declared.sources if wanted.declared else ()
        between = takewhile(lambda each: each.id != since, self.history.log(until))
        return any(
            any(read(each.id, path) != read(until, path) for path in paths)
            and self.at(each.id).fingerprint != wanted.fingerprint
            for each in islice(between, 1, MAX_COMMITS)
        )

    def _read(self, commit: str) -> DesiredState:
        self._loader.forget_unused()
        with self._parse_cache.opened():
            found = self._loader.load(self.history.files(commit), commit)
        if self.key in found.broken and found.broken[self.key].may_pass:
            found.require_reached()
        if self.key in found.broken:
            return DesiredState(
                problems=(found.broken[self.key],), is_broken=True, plain=found.objects
            )
        if declared := found.services.get(self.key):
            return DesiredState(declared, found.problems, plain=found.objects)
        names = [*map(str, found.services), *map(str, found.broken)]
        hint = suggest(str(self.key), names) if names else ""
        return DesiredState(None, found.problems, hint, plain=found.objects)
