"""Makes the stable revision again from Git, when the cluster has lost what it was made of."""

from contextlib import suppress
from dataclasses import dataclass

from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.services.layout import candidates, running_revisions
from reconciler.controller.services.memory import Memory
from reconciler.controller.source.git_state import GitState
from reconciler.controller.threads import in_thread
from reconciler.controller.writeback.status_writer import StatusWriter
from reconciler.core.errors import Unreachable
from reconciler.core.names import config_copy_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey
from reconciler.declarations.service import Declared
from reconciler.render.revision import Revision, config_copies
from reconciler.render.roles import beside
from reconciler.render.workloads import freeze
from reconciler.repository.claimants import Claimants, claims_in
from reconciler.rollout.progress import Progress
from reconciler.spec.resolved import Service
from reconciler.spec.revision import config_references
from reconciler.status.record import Status


@dataclass(frozen=True)
class Recovered:
    """Where a service with no ServiceRollout goes on from."""

    status: Status | None = None
    stable: str = ""
    rebuilt: Revision | None = None  # the stable revision, if no object tells what it is
    obstacle: str = ""  # why it must not start at all


class Recovery:
    def __init__(self, cluster: Cluster, git: GitState, status_writer: StatusWriter) -> None:
        self._cluster = cluster
        self._git = git
        self._status_writer = status_writer

    async def past_of(
        self,
        memory: Memory,
        declared: Declared,
        service: Service,
        live: list[Manifest],
        predecessor: ServiceKey | None,
    ) -> Recovered:
        """`service` is the side of `declared` that is to run.

        One that takes over another's routes goes on from that one's stable revision.
        """
        status = self._status_writer.last_known(service.key, service.revision)
        if predecessor and not (status and status.stable_revision):
            status = self._status_writer.last_known(predecessor, service.revision)
        if not (status and status.stable_revision):
            return Recovered(status)
        running = running_revisions(live, {}).keys()
        if promoted := running - candidates(live) - {status.stable_revision}:
            return Recovered(stable=min(promoted))  # and that was never pushed
        if status.stable_revision not in (*running, service.revision):
            status = status.as_in_git()  # what `restartOn` made of it went with the cluster
        stable = status.stable_revision
        if stable in (*running, service.revision):
            return Recovered(status, stable)
        if rebuilt := await self._rebuild(memory, declared, stable, status.stable_commit):
            return Recovered(status, stable, rebuilt)
        order = declared.order
        is_retried = order and order.action == "retry" and order.identity != status.order
        if status.revision != service.revision or is_retried:
            return Recovered()
        obstacle = (
            f"{service.revision} has not passed its gates, and the stable revision {stable} is "
            "in neither the cluster nor the branch; to deploy it anyway: "
            f"reconciler retry {service.key}"
        )
        return Recovered(status, obstacle=obstacle)

    async def find_lost_config(
        self, memory: Memory, declared: Declared, progress: Progress, stable: Revision
    ) -> None:
        """After a restart of the controller, only the newest revision's data is at hand."""
        service, name = declared.service, progress.stable
        if name == service.revision or name in memory.copies:
            return
        mark = config_copy_name(service.name, name, "")
        picker = [stable.pool.picker_template] if stable.pool else []
        references = config_references(*stable.pod_templates.values(), *picker)
        named = (each.partition("/") for each, _, _ in references)
        copies = (
            ObjectKey("", kind, service.namespace, x) for kind, _, x in named if x.endswith(mark)
        )
        if not all(map(self._cluster.owned.get, copies)):
            status = self._status_writer.recorded(service.key)
            in_git = status.git_revisions.get(name, name) if status else name
            with suppress(Unreachable):  # a rollback must not wait for a registry
                await self._rebuild(memory, declared, name, progress.stable_commit, in_git)

    async def _rebuild(
        self, memory: Memory, declared: Declared, revision: str, commit: str, in_git: str = ""
    ) -> Revision | None:
        """The revision under today's policy. Its configuration goes into `memory`."""
        assert self._git.snapshot
        key, in_git, tip = declared.service.key, in_git or revision, self._git.snapshot.commit
        claims = claims_in(self._git.repository, key)

        def in_history() -> Declared | None:
            """Under its own name, or under that of a predecessor."""
            earlier = self._git.source.repository_at(commit, tip)
            claimants = Claimants(earlier)
            names = (key, *(other for claim in sorted(claims) for other in claimants.of(claim)))
            found = (earlier.services[x].at(in_git) for x in names if x in earlier.services)
            if not (then := next((x for x in found if x.service.revision == in_git), None)):
                earlier.require_reached()  # or the newest revision would start without its gates
            return then

        side = declared.at(in_git)
        if not (then := side if side.service.revision == in_git else await in_thread(in_history)):
            memory.copies[revision] = []  # so that it is not sought on every reconcile
            return None
        service = declared.service.with_pods_of(then.service)
        service = service.but(revision=revision, stamps=then.service.stamps)
        memory.copies[revision] = config_copies(service, then.config_content)
        return beside(freeze(service), declared.service, service.replicas)
