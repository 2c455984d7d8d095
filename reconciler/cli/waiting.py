"""`reconciler wait`: the outcome of a commit, for a pipeline that can reach only Git."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated

import typer

from reconciler.cli import options
from reconciler.cli.options import GitOptions, OutputFormat, with_groups
from reconciler.cli.output import complain, print_json, say
from reconciler.cli.polling import Poller
from reconciler.commands.desired import DesiredStates
from reconciler.commands.object_outcomes import ObjectOutcomes
from reconciler.commands.outcome import CommitOutcome, CommitQuery, CommitResult, outcome
from reconciler.core.errors import BadInput
from reconciler.core.objects import ServiceKey
from reconciler.repository.reading.parse_cache import ParseCache
from reconciler.rollout.starts import allowance_in
from reconciler.spec.scalars import format_duration
from reconciler.status.objects import is_named
from reconciler.status.record import BRANCH, Address, Status
from reconciler.status.snapshot import StatusSnapshot

DOUBT_SECONDS = 30.0  # for the controller to fetch a commit and push a status, with room to spare
_TIMEOUT = 3600.0
_EXIT_STATUS = {
    CommitResult.HEALTHY: 0,
    CommitResult.FAILED: 1,
    CommitResult.DEGRADED: 1,
    CommitResult.INVALID: 2,
}


@dataclass(frozen=True)
class Awaited:
    service: options.Service
    commit: Annotated[
        str, typer.Option(metavar="SHA", help="A commit of the source branch.", show_default=False)
    ]
    cluster: options.AnyCluster = None
    branch: options.Branch = None
    path: options.Folder = None
    objects: Annotated[
        bool, typer.Option(help="Also wait for the plain objects that the commit changed.")
    ] = True


@with_groups
def wait(
    awaited: Awaited,
    git: GitOptions,
    timeout: Annotated[
        float | None,
        options.seconds(
            "When to give up. Default: 1h, plus the time that slow pods have to start."
        ),
    ] = None,
    keep_waiting: Annotated[
        bool, typer.Option("--keep-waiting", help="Also while it waits for a person.")
    ] = False,
    interval: options.Interval = "2s",  # type: ignore[assignment]
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """Wait until a commit is Healthy for a service or a plain object, or cannot become so."""
    allowed = _TIMEOUT if timeout is None else timeout
    deadline = time.monotonic() + allowed
    request = _OutcomeReader(awaited, git)
    poller, shown, since = Poller(request.poll, interval), None, 0.0
    for found in poller.until(deadline):
        if not shown or (found.result, found.message) != (shown.result, shown.message):
            since, shown = time.monotonic(), None
            # Only a service's own status, since a plain object's message is anyone's text.
            more = allowance_in(found.status.message) if found.status and timeout is None else 0
            poller.extend(more)
            allowed += more
        goes_on = found.result == CommitResult.PENDING or (
            keep_waiting and found.result == CommitResult.HELD
        )
        if poller.trouble:
            since = time.monotonic()  # time in the dark removes no doubt
        elif not goes_on and time.monotonic() - since >= DOUBT_SECONDS * found.doubtful:
            _report(request, found, output)
            raise typer.Exit(_EXIT_STATUS.get(found.result, 3))
        if not shown:
            complain(f"{request.key}: {'' if goes_on else 'making sure: '}{found.message}")
        shown = found
    why = f"gave up after {format_duration(allowed)}: {poller.trouble or found.message}"
    result = CommitResult.HELD if found.result == CommitResult.HELD else CommitResult.PENDING
    _report(request, replace(found, result=result, message=why), output)
    raise typer.Exit(4 if poller.trouble else 3)


def _report(request: "_OutcomeReader", found: CommitOutcome, output: OutputFormat) -> None:
    if output != OutputFormat.JSON:
        say(f"{found.result}: {request.key} at commit {request.commit[:10]}: {found.message}")
        return
    told = {"commit": request.commit, "outcome": found.result, "message": found.message}
    status = found.status and found.status.model_dump(mode="json")
    print_json({"cluster": request.cluster, **request.key._asdict(), **told, "status": status})


class _OutcomeReader:
    def __init__(self, awaited: Awaited, git: GitOptions) -> None:
        if not re.fullmatch(r"[0-9a-fA-F]{4,40}", awaited.commit):
            raise BadInput("--commit takes a commit's id, such as that from `git rev-parse HEAD`")
        self.key, self.commit, self.cluster = options.service_key(awaited.service), "", ""
        self._awaited, self._statuses, self._source = (
            awaited,
            git.status_clone(),
            git.source_clone(),
        )
        self._snapshot, self._default_branch = StatusSnapshot(), ""
        self._parse_cache = ParseCache(git.cache_folder / "parsed")
        self._states: dict[tuple[str, str], DesiredStates] = {}
        self._last: tuple[object, CommitOutcome] | None = None

    def poll(self) -> CommitOutcome:
        # In this order, so that every commit that a status names is here, unless it was rewritten.
        snapshot = self._snapshot = self._snapshot.at(self._statuses, self._statuses.fetch(BRANCH))
        self.cluster = self._awaited.cluster or _cluster_of(snapshot, self.key)
        address = Address(self.cluster, self.key)
        places = _places(snapshot, address)
        found = [self._poll_in(address, *place) for place in self._chosen(places)]
        return min(found, key=lambda each: each.result == CommitResult.INVALID)

    def _chosen(self, places: set[tuple[str, str]]) -> list[tuple[str, str]]:
        branch, path = self._awaited.branch, self._awaited.path
        chosen = {(branch or b, p if path is None else path) for b, p in places or [("", "")]}
        if len({each for each, _ in chosen}) > 1:
            raise BadInput(f"{self.key} has no status yet; say where it is read with --branch")
        return sorted(chosen)

    def _poll_in(self, address: Address, branch: str, root: str) -> CommitOutcome:
        source, snapshot = self._source, self._snapshot
        if not branch:
            branch = self._default_branch = self._default_branch or source.default_branch()
        if not (tip := source.fetch(branch)):
            raise BadInput(f"{source.remote} has no branch {branch}; check --branch")
        commit = source.resolve(self.commit or self._awaited.commit.lower())
        if not (commit and (commit.id == tip.id or source.descends(tip.id, commit.id))):
            if self.commit:
                return CommitOutcome(
                    CommitResult.SUPERSEDED, f"a force-push has taken it off {branch}"
                )
            raise BadInput(
                f"{self._awaited.commit} is no single commit on {branch} of {source.remote}; push "
                "it first, or after a squash or a rebase give the commit that the merge made"
            )
        self.commit, reported = commit.id, list(snapshot.problems(address.cluster))
        facts = (
            address,
            root,
            tip.id,
            snapshot.read(address.path),
            reported,
            self._objects_seen(address),
        )
        if not (self._last and self._last[0] == facts):
            fresh = DesiredStates(source, root, address, self._parse_cache)
            states = self._states.setdefault((address.cluster, root), fresh)
            query = CommitQuery(states, commit.id, tip.id, reported)
            self._last = facts, self._outcome(query, address)
        return self._last[1]

    def _outcome(self, query: CommitQuery, address: Address) -> CommitOutcome:
        objects = ObjectOutcomes(
            query, address.cluster, self._snapshot, self._earlier_at, self._awaited.objects
        )
        if objects.named:
            return objects.after(None)
        found = outcome(query, self._snapshot.status(address), self._earlier(address))
        goes_on = self._awaited.objects and found.result == CommitResult.HEALTHY
        return objects.after(found) if goes_on else found

    def _objects_seen(self, address: Address) -> list[bytes | None]:
        own = (x for x in self._snapshot.plain_objects() if x.cluster == address.cluster)
        return [self._snapshot.read(each.path) for each in own]

    def _earlier(self, address: Address) -> Iterator[Status | None]:
        for content in self._earlier_at(address.path):
            if (status := Status.decode(content)) or content is None:
                yield status

    def _earlier_at(self, path: str) -> Iterator[bytes | None]:
        statuses, tip = self._statuses, self._snapshot.tip
        for commit in islice(statuses.log(tip, path), 1, None) if tip else ():
            yield statuses.read(commit.id, path)


def _cluster_of(snapshot: StatusSnapshot, key: ServiceKey) -> str:
    """For a service that has no status yet, any cluster may be the one."""
    addresses, objects = list(snapshot.addresses()), list(snapshot.plain_objects())
    clusters = (
        {a.cluster for a in addresses if a.service == key}
        or {a.cluster for a in objects if is_named(a.key, key)}
        or {a.cluster for a in addresses}
        or {a.cluster for a in objects}
    )
    if len(clusters) > 1 and "default" not in clusters:
        raise BadInput(f"choose one of {', '.join(sorted(clusters))} with --cluster")
    return clusters.pop() if len(clusters) == 1 else "default"


def _places(snapshot: StatusSnapshot, address: Address) -> set[tuple[str, str]]:
    """The branch and path that its controller reads; without a status, those of all there."""
    if status := snapshot.status(address):
        return {(status.branch, status.path)}
    services = [each for each in snapshot.addresses() if each.cluster == address.cluster]
    objects = [each for each in snapshot.plain_objects() if each.cluster == address.cluster]
    named = [each for each in objects if is_named(each.key, address.service)]
    others = (
        map(snapshot.status, services)
        if services and not named
        else map(snapshot.plain_object, named or objects)
    )
    return {(each.branch, each.path) for each in others if each}
