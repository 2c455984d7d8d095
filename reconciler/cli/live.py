"""Commands that reach a cluster. They import its client only when they run, as that is slow."""

import asyncio
import re
import signal
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from reconciler.cli import options
from reconciler.cli.operations import OperationsOptions
from reconciler.cli.options import GitOptions, KubeOptions, OutputFormat, with_groups
from reconciler.cli.output import print_json, say, start_logging
from reconciler.controller.settings import Settings
from reconciler.controller.shard import Shard
from reconciler.core.errors import BadInput, Invalid
from reconciler.plan import patches, wording

_LABEL_VALUE = re.compile(r"[a-z0-9]([-a-z0-9.]{0,50}[a-z0-9])?")
_INTERRUPTED = 130


@dataclass(frozen=True)
class ScopeOptions:
    branch: options.Branch = None
    path: options.Folder = None
    cluster: options.Cluster = "default"
    owner: Annotated[
        str | None, typer.Option(help="Marks our objects. By default, found in the cluster.")
    ] = None
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace",
            "-n",
            parser=options.kubernetes_name,
            metavar="NS",
            help="Keep to these namespaces.",
        ),
    ] = None
    lease_namespace: Annotated[
        str | None,
        typer.Option(
            help="Where the Lease is kept.", show_default="the first --namespace, or default"
        ),
    ] = None
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Let an empty repository delete everything.")
    ] = False
    fetch_timeout: options.FetchTimeout = "1m"  # type: ignore[assignment]

    def settings(self, git: GitOptions, kube: KubeOptions) -> Settings:
        if self.owner is not None and not _LABEL_VALUE.fullmatch(self.owner):
            raise BadInput("--owner takes up to 52 lower-case letters, digits, dashes and dots")
        return Settings(
            source=git.source,
            status=git.status,
            cache=git.cache_folder,
            owner=self.owner or "",
            branch=self.branch,
            path=self.path or "",
            cluster=self.cluster,
            namespaces=tuple(dict.fromkeys(self.namespace or ())),
            kubeconfig=kube.kubeconfig,
            context=kube.context,
            lease_namespace=self.lease_namespace or (self.namespace or ["default"])[0],
            allow_empty=self.allow_empty,
            fetch_timeout=self.fetch_timeout,
        )


@with_groups
def run(
    scope: ScopeOptions,
    git: GitOptions,
    kube: KubeOptions,
    operations: OperationsOptions,
    interval: Annotated[float, options.seconds("How often to fetch.")] = "5s",  # type: ignore[assignment]
    once: Annotated[bool, typer.Option("--once", help="End when nothing moves.")] = False,
    shard: Annotated[
        str, typer.Option(metavar="I/N", help="Take the I-th of N parts of the services.")
    ] = "1/1",
    activator_namespace: Annotated[
        str | None,
        typer.Option(
            parser=options.kubernetes_name,
            metavar="NS",
            help="Where the activators keep their Leases and their key.",
            show_default="--lease-namespace",
        ),
    ] = None,
    skip_ci: Annotated[
        bool, typer.Option(help="Mark status commits so that CI skips them.")
    ] = True,
    allowed_signers: Annotated[
        Path | None, typer.Option(help="Act only on commits signed by these SSH keys.")
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where to serve POST /webhook.")
    ] = None,
    webhook_secret_file: Annotated[Path | None, typer.Option(help="The webhook's secret.")] = None,
    dashboard: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT|off",
            envvar="RECONCILER_DASHBOARD",
            help="Where to serve the dashboard. By default 127.0.0.1:7780, or else a free port.",
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log every write.")] = False,
    log_format: options.Logs = options.LogFormat.TEXT,
) -> None:
    """Keep a cluster as a repository says, and commit its status back."""
    if bool(listen) != bool(webhook_secret_file):
        raise BadInput("--listen and --webhook-secret-file go together")
    settings = replace(
        scope.settings(git, kube),
        interval=interval,
        once=once,
        shard=Shard.parse(shard),
        activator_namespace=activator_namespace or "",
        skip_ci=skip_ci,
        allowed_signers=allowed_signers,
        listen=options.address(listen, "--listen") if listen else None,
        webhook_secret=webhook_secret_file,
    )
    start_logging(verbose=verbose, as_json=log_format == options.LogFormat.JSON)
    from reconciler.cli.serving import Observer, serve

    observers: list[Observer] = [operations.observer(settings)]
    if dashboard != "off" and (dashboard or not once):
        address = options.address(dashboard, "--dashboard") if dashboard else None
        from reconciler.dashboard.server import serve_dashboard

        observers.append(partial(serve_dashboard, settings, address))
    raise typer.Exit(_until_stopped(serve(settings, observers), _INTERRUPTED if once else 0))


@with_groups
def diff(
    scope: ScopeOptions,
    git: GitOptions,
    kube: KubeOptions,
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """Compare Git with the live cluster, and write nothing."""
    start_logging(quiet=True)
    from reconciler.controller.diff import drift

    found = asyncio.run(drift(scope.settings(git, kube)))
    changes = list(map(patches.presentable, found.changes))
    if output == OutputFormat.JSON:
        print_json({"objects": list(map(patches.as_json, changes)), "notes": found.notes})
    else:
        for line in wording.patch_lines(changes):
            print(line)
        for note in found.notes or ([] if changes else ["The cluster is as Git says."]):
            say(note)
    if found.problems:
        raise Invalid(*found.problems)


def demo(
    context: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this cluster, such as kind-kind.")
    ] = None,
) -> None:
    """See a rollout, an approval and two rollbacks, on a throwaway cluster."""
    start_logging(quiet=True)
    from reconciler.demo.scenario import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    raise typer.Exit(run_demo(context))


def _until_stopped(work: Coroutine[Any, Any, int], status_if_stopped: int) -> int:
    """A signal cancels the work, so that it can give up its Lease."""

    async def stoppable() -> int:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(NotImplementedError):  # on Windows
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            return await task
        except asyncio.CancelledError:
            return status_if_stopped

    return asyncio.run(stoppable())
