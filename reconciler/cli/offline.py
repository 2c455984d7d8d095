"""Commands that need no cluster, and no remote but those of charts and bases."""

import time
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from reconciler.cli import options
from reconciler.cli.limits import bounded
from reconciler.cli.output import complain, print_json, print_table, say
from reconciler.cli.workspace import Workspace
from reconciler.core.errors import BadInput, Invalid
from reconciler.core.objects import ServiceKey
from reconciler.core.text import counted
from reconciler.fetching.fetcher import Fetcher
from reconciler.git.checkout import Checkout
from reconciler.plan import wording
from reconciler.plan.as_json import as_json
from reconciler.plan.markdown import markdown
from reconciler.plan.plan import Plan, ServicePlan
from reconciler.plan.plan import plan as make_plan
from reconciler.plan.starting_point import KnownHistory
from reconciler.repository.claimants import Claimants
from reconciler.repository.comparer import Comparer
from reconciler.repository.reading.parse_cache import ParseCache
from reconciler.repository.repository import Repository
from reconciler.repository.settled import settled_manifests
from reconciler.repository.unread import Tracer, TreeState
from reconciler.spec.scalars import MAX_REPLICAS
from reconciler.spec.writer import dump_documents
from reconciler.status.record import BRANCH, Address, Status
from reconciler.status.track_record import TrackRecord

_STATUS_REF = f"origin/{BRANCH}"

Where = Annotated[Path, typer.Argument(metavar="PATH", help="A folder of documents, or one file.")]


class PlanFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    MARKDOWN = "markdown"


def validate(
    path: Where = Path(),
    cluster: options.AnyCluster = None,
    fetch_timeout: options.FetchTimeout = "1m",  # type: ignore[assignment]
) -> None:
    """Check the documents, and say where and why any is wrong."""
    repository = _valid(path, cluster, fetch_timeout)
    services = counted(len(repository.services), "service")
    if repository.experiments:
        services += f", {counted(len(repository.experiments), 'experiment')}"
    say(f"Valid: {services} and {counted(len(repository.objects), 'other object')}.")


def render(
    path: Where = Path(),
    cluster: options.AnyCluster = None,
    fetch_timeout: options.FetchTimeout = "1m",  # type: ignore[assignment]
) -> None:
    """Print the settled manifests, Secrets included, as YAML for kubectl."""
    print(dump_documents(settled_manifests(_valid(path, cluster, fetch_timeout))), end="")


def _valid(path: Path, cluster: str | None, fetch_timeout: float) -> Repository:
    workspace = Workspace.at(path)
    repository = workspace.loader(cluster, fetch_timeout).load(workspace.files)
    complain(*map(workspace.located, repository.notices))
    if problems := (*repository.problems, *Claimants(repository).conflicts()):
        raise Invalid(*map(workspace.located, problems))
    return repository


def plan(
    path: Where = Path(),
    base: Annotated[str, typer.Option(metavar="REF", help="The commit to start from.")] = "HEAD",
    cluster: options.Cluster = "default",
    output: Annotated[PlanFormat, options.OUTPUT] = PlanFormat.TABLE,
    patches: Annotated[bool, typer.Option("--patches", help="Add each stage's patches.")] = False,
    replicas: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=MAX_REPLICAS,
            help="The size to assume of autoscaled services.",
            show_default="max, else min, else 1",
        ),
    ] = None,
    status_ref: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The status branch.", show_default=_STATUS_REF),
    ] = None,
    timeout: Annotated[float, options.seconds("When to give up.")] = "2m",  # type: ignore[assignment]
    fetch_timeout: options.FetchTimeout = "1m",  # type: ignore[assignment]
) -> None:
    """Show every stage from a commit to the working tree."""
    with bounded(timeout):
        if not (checkout := Checkout.find(path)):
            raise BadInput(f"{path} is not in a Git checkout, so there is nothing to compare with")
        for option, name in (("--base", base), ("--status-ref", status_ref)):
            # Before the first commit there is no HEAD, and everything is new.
            if name not in (None, "HEAD") and not checkout.resolve(str(name)):
                raise BadInput(f"{option} {name} is not a commit of this checkout; fetch it first")
        workspace = Workspace(checkout.root, checkout.prefix, checkout.working_files(), checkout)
        fetcher = Fetcher(checkout.remote, seconds=fetch_timeout)
        comparer = Comparer(checkout.prefix, cluster, checkout, _parse_cache(), fetcher)
        snapshot = checkout.resolve(status_ref or _STATUS_REF)

        @cache
        def repository_at(name: str) -> Repository | None:
            commit = checkout.resolve(name)
            return comparer.load_earlier(checkout.files(commit.id), commit.id) if commit else None

        def status_of(key: ServiceKey) -> Status | None:
            file = Address(cluster, key).path
            return Status.decode(checkout.read(snapshot.id, file)) if snapshot else None

        def stable_of(key: ServiceKey) -> frozenset[str]:
            assert snapshot
            return TrackRecord().at(checkout, snapshot.id, Address(cluster, key)).stable

        unread = None
        if start := checkout.resolve(base):
            then, now = (
                TreeState(checkout.files(start.id), start.id),
                TreeState(workspace.files, "HEAD"),
            )
            before, after = comparer.compare(*then, now.files)
            if not any(each.may_pass for each in after.problems):
                before.require_reached()  # or all that it made would show as new
            unread = Tracer(comparer.loader, checkout).unread(after, now, then)
        else:
            before, after = Repository(), comparer.loader.load(workspace.files)
        if not path.exists() and before.is_empty:
            raise BadInput(f"{path} does not exist")
        record = KnownHistory(status_of, repository_at, time.time(), stable_of)
        found = make_plan(
            before,
            after,
            record,
            with_patches=patches,
            replicas=replicas,
            unread=unread,
            cluster=cluster,
        )

    # Printing is not timed: a pager may hold it for as long as its reader likes.
    if output == PlanFormat.JSON:
        print_json(as_json(found))
    elif output == PlanFormat.MARKDOWN:
        print(markdown(found), end="")
    else:
        _print_plan(found)
    if found.problems:
        raise Invalid(*map(workspace.located, found.problems))


def _parse_cache() -> ParseCache | None:
    try:
        return ParseCache(options.cache_home() / "plans")
    except RuntimeError:  # a container's user may have no home
        return None


def _print_plan(found: Plan) -> None:
    for service in found.services:
        _print_service(service)
        say()
    for each in found.experiments:
        say(f"experiment {each.name}: {each.change}", "bold")
        say(f"  {each.effect}")
        say()
    for change in found.objects:
        head, *operations = wording.patch_lines([change])
        print(head, *operations, sep="\n")
        for line in () if operations else found.fields.get(change.target, ()):
            say(f"  {line}")
    for name, keys in found.policies.items():
        print(f"The policy {name} changes for {', '.join(map(str, keys))}.")
    for note in found.notes:
        say(note)
    if found.objects or found.policies or found.notes:
        say()
    warnings = sum(len(service.warnings) for service in found.services)
    warned = f", with {counted(warnings, 'warning')}" if warnings else ""
    say(f"Plan: {wording.summary(found)}{warned}.", "bold")


def _print_service(service: ServicePlan) -> None:
    say(f"{service.key}: {wording.headline(service)}", "bold")
    for line in (*service.what, *(f"waits: {text}" for text in service.waits)):
        say(f"  {line}")
    for warning in service.warnings:
        say(f"  warning: {warning}", "yellow")
    if service.stages:
        say()
        print_table(wording.columns(service), wording.rows(service), indent=2)
        say()
    if service.change != "delete":
        say(f"  {wording.cost(service)}")
    for line in wording.service_patches(service):
        print(f"  {line}")
