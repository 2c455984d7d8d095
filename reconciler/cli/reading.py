"""Commands that read the status branch."""

from itertools import islice
from typing import Annotated

import typer

from reconciler.cli import options
from reconciler.cli.options import GitOptions, OutputFormat, with_groups
from reconciler.cli.output import complain, print_json, print_table, say
from reconciler.cli.overview import COLUMNS, OBJECT_COLUMNS, Overview, as_json, cells, object_cells
from reconciler.core.errors import BadInput
from reconciler.core.objects import ServiceKey
from reconciler.git.clone import Clone
from reconciler.spec.scalars import format_duration, suggest
from reconciler.status.objects import is_named, is_workload_key, plain_advice
from reconciler.status.record import BRANCH, Address, Status
from reconciler.status.releases import releases
from reconciler.status.snapshot import StatusSnapshot


def fetch_snapshot(clone: Clone) -> StatusSnapshot:
    return StatusSnapshot().at(clone, clone.fetch(BRANCH))


def find(snapshot: StatusSnapshot, key: ServiceKey, cluster: str | None) -> tuple[Address, Status]:
    """Without a cluster's name: `default`, or else the only one that has the service."""
    clusters = [each.cluster for each in snapshot.addresses() if each.service == key]
    if cluster is None and len(clusters) > 1 and "default" not in clusters:
        raise BadInput(f"{key} runs in {', '.join(clusters)}; choose one with --cluster")
    address = Address(cluster or (clusters[0] if len(clusters) == 1 else "default"), key)
    if status := snapshot.status(address):
        return address, status
    if address.cluster in clusters:
        raise BadInput(f"{address.path} on {BRANCH} is damaged; revert the commit that did it")
    if clusters:
        raise BadInput(f"{key} has no status in {address.cluster}, only in {', '.join(clusters)}")
    plain = (x for x in snapshot.plain_objects() if cluster in (None, x.cluster))
    if named := [each.key for each in plain if is_named(each.key, key)]:
        raise BadInput(plain_advice(max(named, key=is_workload_key)))
    known = {str(each.service) for each in snapshot.addresses()}
    advice = suggest(str(key), known) if known else "`reconciler run` has not written any yet"
    raise BadInput(f"no service {key} is on {BRANCH}; {advice}")


@with_groups
def status(
    git: GitOptions,
    service: options.AnyService = None,
    cluster: options.AnyCluster = None,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Follow the changes, until Ctrl-C.")
    ] = False,
    interval: Annotated[float, options.seconds("How often --watch fetches.")] = "2s",  # type: ignore[assignment]
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """Show where each service, experiment and plain object stands, worst first."""
    key, clone = options.service_key(service) if service else None, git.status_clone()
    overview = Overview(fetch_snapshot(clone), cluster, key)
    if key and overview.is_empty:
        try:
            find(overview.snapshot, key, cluster)
        except BadInput as missing:
            if not watch:
                raise
            complain(f"reconciler: {missing}")  # it may just have been pushed
    if watch:
        from reconciler.cli import watching

        watching.watch(clone, overview, interval, output)
    elif output == OutputFormat.JSON:
        services = [as_json(*each) for each in overview.services.items()]
        runs = [as_json(*each) for each in overview.experiments.items()]
        objects = [as_json(*each) for each in overview.objects.items()]
        found = {"services": services, "experiments": runs, "objects": objects}
        print_json(found | {"problems": overview.problems})
    else:
        _print_overview(overview)


def _print_overview(overview: Overview) -> None:
    if overview.services:
        shows_peaks = any(any(each.peak) for each in overview.services.values())
        services = (
            (*cells(address, each), *[str(each.peak) or "-"] * shows_peaks, each.message)
            for address, each in overview.worst_first
        )
        print_table((*COLUMNS, *["peak"] * shows_peaks, "message"), services)
    elif overview.is_empty:
        where = f" for the cluster {overview.cluster}" if overview.cluster else ""
        say(f"No service is on {BRANCH}{where} yet. `reconciler run` writes it.")
    if overview.services and overview.experiments:
        say()
    if overview.experiments:
        rows = ((a.cluster, a.name, x.phase, x.message) for a, x in overview.experiments.items())
        print_table(("cluster", "experiment", "phase", "message"), rows)
    if overview.objects:
        if overview.services or overview.experiments:
            say()
        print_table(OBJECT_COLUMNS, (object_cells(*each) for each in overview.objects.items()))
    complain(*overview.problems)


@with_groups
def history(
    service: options.Service,
    git: GitOptions,
    branch: options.Branch = None,
    cluster: options.AnyCluster = None,
    limit: Annotated[int, typer.Option(min=1, help="How many releases.")] = 20,
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """List a service's revisions, newest first."""
    clone, source = git.status_clone(), git.source_clone()
    snapshot = fetch_snapshot(clone)
    address, latest = find(snapshot, options.service_key(service), cluster)
    source.fetch(branch or latest.branch or source.default_branch())
    known = list(islice(releases(clone, snapshot.tip, address), limit + 1))
    found = [
        (release, commit.author if commit and release.has_author else "")
        for release in known[:limit]
        for commit in [source.resolve(release.commit)]
    ]
    has_more, has_lost = len(known) > limit, any(each.follows_a_gap for each in known[:limit])
    if output == OutputFormat.JSON:
        fields = ("revision", "commit", "images", "started", "outcome", "seconds", "message")
        rows = [
            {**{f: getattr(each, f) for f in (*fields, "restart")}, "author": by}
            for each, by in found
        ]
        print_json({"revisions": rows, "complete": not (has_more or has_lost)})
        return
    print_table(
        ("revision", "commit", "author", "started", "outcome", "took", "images"),
        (
            (
                *(each.revision, each.commit[:10], by or "-", each.started or "-", each.outcome),
                "-" if each.seconds is None else format_duration(each.seconds),
                ", ".join(each.images) + (each.restart and f" (a restart, as {each.restart})"),
            )
            for each, by in found
        ),
    )
    if has_more:
        complain(f"These are the newest {limit}; --limit shows more.")
    if has_lost:
        complain(f"The history is cut short: {BRANCH} has lost what came before.")
