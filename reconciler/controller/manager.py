"""Runs the controller: connects, waits for the Lease, and starts the background tasks.

A term is one period as the leader. Each term has its own caches and its own Controller, so nothing
that was read before the Lease was lost is trusted afterwards. With `--once`, the term ends when
every key has converged.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from functools import partial

import structlog

from reconciler.controller.dispatch import Controller
from reconciler.controller.election.candidate import Candidate
from reconciler.controller.election.identity import cluster_id, identified
from reconciler.controller.election.standby import standing_by
from reconciler.controller.events import EventBus
from reconciler.controller.gc_tuning import keep_collecting
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.informers.watches import keep_searching, watch_what_we_own
from reconciler.controller.install import check_version, install_crds, keep_installed
from reconciler.controller.settings import Settings
from reconciler.controller.source.branch import SourceBranch
from reconciler.controller.source.push_relay import relaying
from reconciler.controller.source.webhook import listening
from reconciler.controller.threads import wait_for
from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.exit_status import ExitStatus
from reconciler.kube import clock
from reconciler.kube.client import Api, connect
from reconciler.kube.errors import Refused
from reconciler.kube.leader_election import Lease
from reconciler.status.record import BRANCH

log = structlog.get_logger()

_PATIENCE = 3  # failed pushes before `--once` gives up
_BLIND_SECONDS = 60  # without a working watch, likewise
_WAIT_FOR_GIT = 2  # seconds, at the start
_RETRY_CLUSTER = 2  # seconds
_ASK_AGAIN = -1  # in place of an exit status: the owner was a guess, and Git can now tell


async def run(settings: Settings, bus: EventBus) -> int:
    """Returns the exit status of `--once`. Without it, runs until it is cancelled."""
    keep_collecting()
    pushed = asyncio.Event()
    source = SourceBranch(settings)
    source.fetcher.on_change = partial(asyncio.get_running_loop().call_soon_threadsafe, pushed.set)
    async with (
        connect(settings.kubeconfig, settings.context) as api,
        _webhook(settings, api, pushed),
    ):
        api.confined_to = settings.namespaces
        candidate: Candidate | None = None

        async def term() -> int | None:
            nonlocal candidate
            while True:
                if not candidate or candidate.settings.owner_is_guess:
                    candidate = Candidate(await identified(settings, api, source), api, bus)
                    bus.owner = candidate.settings.owner
                status = await _term(candidate.settings, api, candidate, pushed, bus, source)
                if status != _ASK_AGAIN:
                    return status

        try:
            await check_version(api)
            status = await term()
        except Refused as error:
            raise Unreachable(f"the cluster refuses what the controller needs: {error}") from None
        if status is None and settings.once:
            raise Unreachable("the Lease could not be renewed")
        while status is None:
            log.warning("lost the Lease, and stopped writing")
            status = await _outlasting_outages(term, bus)
        return status


async def _outlasting_outages(
    term: Callable[[], Awaitable[int | None]], bus: EventBus
) -> int | None:
    """What has worked will work again. Even a refusal passes: a server that starts gives some."""
    bus.outage = "the Lease could not be renewed"
    while True:
        try:
            return await term()
        except (Refused, Unreachable) as error:
            if bus.outage != str(error):
                log.warning("waiting for the cluster", cause=str(error))
            bus.outage = str(error)
        await asyncio.sleep(_RETRY_CLUSTER)


async def _term(
    settings: Settings,
    api: Api,
    candidate: Candidate,
    pushed: asyncio.Event,
    bus: EventBus,
    source: SourceBranch,
) -> int | None:
    """Waits for the Lease, and works for as long as it is held. No cache outlasts a term."""
    try:
        async with asyncio.TaskGroup() as watches:
            with closing(Cluster(settings, api, watches)) as cluster:
                async with (
                    standing_by(candidate, cluster, source, settings.interval) as lease,
                    asyncio.TaskGroup() as tasks,
                ):
                    api.may_write = lease.held
                    settings = replace(settings, cluster_id=await cluster_id(api, lease))
                    controller = Controller(settings, cluster, tasks, bus, source)
                    return await _lead(controller, bus, tasks, lease, pushed)
    except* (BadInput, Refused, Unreachable) as errors:
        raise _first_of(errors) from None
    finally:
        if bus.leading:
            bus.led_until = clock.now()
        bus.leading = None


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _lead(
    controller: Controller,
    bus: EventBus,
    tasks: asyncio.TaskGroup,
    lease: Lease,
    pushed: asyncio.Event,
) -> int | None:
    cluster, settings = controller.cluster, controller.settings
    reading_statuses = tasks.create_task(controller.status_writer.sync())
    installed = await install_crds(cluster.api)
    unanswered = await watch_what_we_own(cluster, installed, patience=5)
    cluster.policies.on_change = controller.policies_changed  # the sweep sees to those before
    first_look = tasks.create_task(_first_look(controller, reading_statuses))
    # What is under way goes on from its accepted spec, however slow Git is.
    await asyncio.wait([first_look], timeout=None if settings.once else _WAIT_FOR_GIT)
    bus.lead(controller)
    log.info("ready", owner=settings.owner, cluster=settings.cluster)
    resyncing = tasks.create_task(controller.resync.finish())
    endings = [
        lease.lost(),
        controller.owner_is_known.wait(),
        *([_until_converged(controller)] if settings.once else []),
    ]
    background = [
        controller.queue.run(controller.reconcile),
        _after(reading_statuses, controller.status_writer.run),
        _after(reading_statuses, controller.reverter.run),  # they tell who shares a file
        keep_searching(cluster, unanswered),
        keep_installed(cluster.api, cluster.owned, installed, controller.queue.retry_failures),
        controller.slots.keep_sharing(),
        cluster.policies.keep_discovering(controller.look_at_services),
        _after(first_look, partial(_follow_source, controller, pushed)),
    ]
    running = [tasks.create_task(each) for each in (*endings, *background)]
    done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    for task in (*running, reading_statuses, first_look, resyncing):
        task.cancel()
    await asyncio.wait(running)  # or a last reconcile could start a task that nothing ends
    controller.close()
    status: int | None = done.pop().result()
    return _ASK_AGAIN if controller.owner_is_known.is_set() else status


async def _first_look(controller: Controller, reading_statuses: asyncio.Task[None]) -> None:
    await reading_statuses  # a service that has lost its ServiceRollout is recalled from these
    await controller.fetch()


async def _after(first: asyncio.Task[None], then: Callable[[], Awaitable[None]]) -> None:
    await first
    await then()


async def _follow_source(controller: Controller, pushed: asyncio.Event) -> None:
    while True:
        controller.report_problems()
        await wait_for(pushed, controller.settings.interval)
        await controller.fetch()


async def _until_converged(controller: Controller) -> ExitStatus:
    seen_at = time.monotonic()

    def is_done() -> bool:
        controller.report_problems()
        return (
            controller.queue.converged
            and not controller.git.awaits_fetches
            and (controller.status_writer.flushed or controller.status_writer.failures >= _PATIENCE)
            and (controller.reverter.finished or controller.reverter.failures >= _PATIENCE)
        )

    while True:
        await asyncio.sleep(0.05)
        if controller.cluster.sees_the_workloads:
            seen_at = time.monotonic()
        elif time.monotonic() - seen_at > _BLIND_SECONDS:
            raise Unreachable(f"the cluster has not answered for {_BLIND_SECONDS} s")
        if controller.queue.converged and is_done():
            await controller.fetch()  # a push may have come meanwhile, such as our own revert
            if is_done():
                return _exit_status(controller)


def _exit_status(controller: Controller) -> ExitStatus:
    git, status_writer = controller.git, controller.status_writer
    found = {result.exit_status for result in controller.queue.results.values()}
    if controller.recorder.saw_rollback:
        found.add(ExitStatus.FAILED)
    is_empty = git.repository.is_empty and not controller.settings.allow_empty
    if (git.snapshot and (git.repository.problems or is_empty)) or status_writer.own_problems:
        found.add(ExitStatus.INVALID)
    if controller.pruner.deletions.waiting:
        found.add(ExitStatus.WAITING)
    if any(problem.may_pass for problem in git.repository.problems):
        found.add(ExitStatus.UNREACHABLE)
    if git.error:
        is_bad_input = isinstance(git.error, BadInput)
        found.add(ExitStatus.INVALID if is_bad_input else ExitStatus.UNREACHABLE)
    if not (status_writer.flushed and controller.reverter.finished):
        found.add(ExitStatus.UNREACHABLE)
    return ExitStatus.most_serious(found)


@asynccontextmanager
async def _webhook(settings: Settings, api: Api, pushed: asyncio.Event) -> AsyncIterator[None]:
    if not (settings.listen and settings.webhook_secret):
        yield
        return

    async with relaying(settings, api, pushed) as announce:

        def on_push(branch: str) -> None:
            if branch == settings.branch or (not settings.branch and branch != BRANCH):
                announce()

        async with listening(settings.listen, settings.webhook_secret, on_push):
            yield
