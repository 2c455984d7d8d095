"""What comes before a service's first reconcile, where something runs under its name already.

    check all -> claim the workload -> label its pods -> give it a Service -> wait for endpoints
    -> take the Services and the routes

Nothing is written until every check has passed, and each step can be taken again.
"""

from contextlib import suppress
from dataclasses import replace

import structlog

from reconciler.adoption import comparison, preflight, record
from reconciler.adoption.record import Adoption
from reconciler.adoption.workload import selects
from reconciler.controller import service_rollout
from reconciler.controller.informers.cluster import Cluster
from reconciler.controller.routes.policy_copies import PolicyCopies
from reconciler.controller.services import adopted
from reconciler.controller.services.adopt_in_place import adopting_its_own, make_ours, was_made_for
from reconciler.controller.services.layout import ports_of
from reconciler.controller.services.statuses import Reporter
from reconciler.controller.workqueue import Result
from reconciler.controller.writes import Writes
from reconciler.core import labels
from reconciler.core.exit_status import ExitStatus
from reconciler.core.objects import Manifest, ObjectKey, dig, marked
from reconciler.core.ownership import is_applied, revision_of, service_of
from reconciler.declarations.service import Declared
from reconciler.kube import clock
from reconciler.kube.errors import UnknownKind
from reconciler.render.immutable import immutable_change
from reconciler.render.layout import Layout
from reconciler.render.manifests import settled_layout, traffic_objects
from reconciler.render.revision import revision_in
from reconciler.repository.repository import Repository
from reconciler.rollout.progress import Phase
from reconciler.spec.schema import fault
from reconciler.workloads import IN_PLACE, WORKLOADS, is_workload

log = structlog.get_logger()

_LOOK_AGAIN = 3.0  # nothing watches what is not ours
_UNDER_WAY = Result(0.5, converged=False)


async def adopt(
    cluster: Cluster,
    repository: Repository,
    reporter: Reporter,
    declared: Declared,
    state: service_rollout.State | None,
) -> Result | None:
    """None once the service's own reconcile may run."""
    service = adopting_its_own(cluster, declared.service)
    if not service.adopt or (state and state.progress.stable):
        return None
    made = filter(is_workload, cluster.owned.group(service.key))
    if not all(record.annotation(each, labels.ADOPTED) for each in made):
        return None
    orders = (
        declared.order,
        service_rollout.read_order(cluster.rollout(service.key)),
    )
    if any(order and order.action == "suspend" for order in orders):
        return None
    wait = await _Adopter(cluster, repository, reporter, replace(declared, service=service)).run()
    if wait or not service.runs_in_place:
        return wait
    return None if await make_ours(cluster, service) else _UNDER_WAY


class _Adopter:
    def __init__(
        self, cluster: Cluster, repository: Repository, reporter: Reporter, declared: Declared
    ) -> None:
        self._repository, self._reporter = repository, reporter
        self.cluster, self.declared, self.service = cluster, declared, declared.service

    async def run(self) -> Result | None:
        cluster, service = self.cluster, self.service
        assert service.adopt
        found = record.adopted_among(cluster.owned.group(service.key))
        source = service.adopt.key(service.namespace)
        api_version = WORKLOADS[source.kind].api_version
        try:
            workload = (
                found[0] if found else await self._read(api_version, source.kind, source.name)
            )
        except UnknownKind as error:
            return await self._wait(str(error))
        if not workload:
            if not (
                theirs := await self._theirs(traffic_objects(service, settled_layout(service)))
            ):
                return await self._unless_misnamed()
            return await self._wait(
                f"{ObjectKey.of(theirs[0][0])} exists, but {source} does not; "
                "name the workload that serves it in `adopt.from`"
            )

        adoption = found[1] if found else await self._compare(workload)
        revision = adoption.revision
        entrance = await self._read("v1", "Service", service.name) if service.ports else None
        running = ports_of(entrance) if entrance else ()
        is_same = revision == service.revision
        ports = service.ports if is_same or not running else running
        only = {revision: revision_in(workload, ports)}
        layout = Layout(only, {}, {revision: 100}, revision, revision, adopted=revision)
        policies = PolicyCopies(cluster, self._repository, service, layout, entrance)
        desired = policies.traffic
        theirs = await self._theirs(desired)
        if found and not theirs and entrance and is_applied(entrance):
            return None  # it was done long ago, and only the ServiceRollout is lost
        in_the_way = await self._obstacles(workload, theirs, is_claimed=bool(found))
        in_the_way += preflight.in_ports(running, service, same_pods=is_same)
        in_the_way += filter(None, [policies.why_blind()])
        if in_the_way:
            return await self._wait(in_the_way[0])

        if await self._forget_a_false_start():
            return _UNDER_WAY
        if not found:
            log.info("adopting", service=str(service.key), workload=str(source), revision=revision)
            await adopted.claim(cluster, service, workload, adoption)
            await self._warn_of_bystanders(workload, desired)
        return await self._take(policies, theirs)

    async def _unless_misnamed(self) -> Result | None:
        """With nothing to adopt it is a first deployment, which must not double a worker."""
        cluster, service = self.cluster, self.service
        if (status := self._reporter.recorded(service.key)) and status.stable_revision:
            return None  # it has run here, so there is nothing left to adopt
        workloads: list[Manifest] = []
        assert service.adopt
        # A cluster need not serve the others.
        for kind in (
            x for x in WORKLOADS.values() if x.group == "apps" or x.kind == service.adopt.kind
        ):
            resource = await cluster.api.resource(kind.api_version, kind.kind)
            workloads += await cluster.api.list(resource, service.namespace)
        if not (cause := next(preflight.in_a_missing_source(service, workloads), "")):
            return None
        await self._forget_a_false_start()
        problem = fault(self.declared.entry.document, ("spec", "adopt"), cause)
        self._reporter.record_unstarted(service.key, Phase.INVALID, str(problem), clock.now())
        return Result(_LOOK_AGAIN, exit_status=ExitStatus.INVALID)

    async def _compare(self, workload: Manifest) -> Adoption:
        service, config = self.service, self.declared.config_content
        if was_made_for(workload, service):
            return Adoption.of(workload, service.revision, "")
        difference = comparison.template_difference(service.template, workload)
        difference = difference or comparison.group_difference(service.workload, workload)
        for reference, name in comparison.config_names(workload, config).items():
            live = await self._read("v1", reference.partition("/")[0], name)
            content = await self.cluster.secrets.plain(config[reference], reference)
            if not comparison.holds(live, content):
                difference = difference or reference
        if service.stamps or service.proxy:
            difference = difference or ("its restart" if service.stamps else "its proxy")
        if service.warm_up:
            difference = difference or "its warm-up"
        return Adoption.of(workload, service.revision, difference)

    async def _theirs(self, desired: list[Manifest]) -> list[tuple[Manifest, Manifest]]:
        """Each object that has a name which we need, with what we would make of it."""
        found = []
        for each in desired:
            ours = self.cluster.owned.get(key := ObjectKey.of(each))
            if not (ours and service_of(ours) == self.service.key):
                with suppress(UnknownKind):  # the reconcile reports it
                    if live := await self._read(each["apiVersion"], key.kind, key.name):
                        found.append((live, each))
        return found

    async def _obstacles(
        self, workload: Manifest, theirs: list[tuple[Manifest, Manifest]], *, is_claimed: bool
    ) -> list[str]:
        cluster, service = self.cluster, self.service
        found: list[str] = []
        for live in (workload, *(live for live, _ in theirs)):
            found += preflight.in_ownership(live, service.name, cluster.owner)
        if not is_claimed:
            found += preflight.in_workload(workload, await adopted.pods_of(cluster, workload))
            documents = (self.declared.entry.document, self.declared.workload.document)
            has_size = any(dig(each.value, "spec", "replicas") is not None for each in documents)
            if not (has_size or service.autoscaling):
                found += preflight.in_default_size(workload)
            found += filter(None, [await adopted.rival_of(cluster, workload)])
            if workload["kind"] in IN_PLACE and (change := immutable_change(workload, service)):
                found.append(change[1])
        for live, desired in theirs:
            if live["kind"] == "Service":
                selector = dig(live, "spec", "selector")
                pods = selector and await cluster.pods_with(service.namespace, selector)
                found += preflight.in_service(live, desired, workload, pods or [])
            else:
                its_services = {service.name, *await self._services_of(workload)}
                found += preflight.in_route(live, desired, its_services)
        return found

    async def _take(
        self, policies: PolicyCopies, theirs: list[tuple[Manifest, Manifest]]
    ) -> Result | None:
        cluster, desired = self.cluster, policies.traffic
        if not (workload := await adopted.observe_adopted(cluster, self.service)):
            return _UNDER_WAY
        await workload.label_pods()
        await workload.admit_whole_groups()
        if not desired:
            return None
        own = next(x for x in desired if x["kind"] == "Service" and revision_of(x))
        if left_behind := next((live for live, each in theirs if each is own), None):
            await self._seize(left_behind, own)
            return _UNDER_WAY
        await cluster.applier.apply(own)  # one from a false start selects only pods of our making
        if not workload.serving() <= adopted.listed_pods(cluster.live(self.service.key)):
            return _UNDER_WAY
        await policies.write(Writes(cluster))
        if policies.obstacle:
            return await self._wait(policies.obstacle)
        for live, each in theirs:
            await self._seize(live, each)
        return None

    async def _seize(self, live: Manifest, desired: Manifest) -> None:
        """A Service's selector narrows here and widens in the reconcile, so it never flips."""
        cluster, spec = self.cluster, desired["spec"]
        if live["kind"] == "Service":
            spec = live["spec"] | {"selector": live["spec"]["selector"] | spec["selector"]}
        await cluster.owned.watch(await cluster.api.resource(live["apiVersion"], live["kind"]))
        marks = desired["metadata"]["labels"] | {labels.OWNER: cluster.owner}
        await cluster.applier.edit(live, marked(live, marks, {}) | {"spec": spec})

    async def _warn_of_bystanders(self, workload: Manifest, desired: list[Manifest]) -> None:
        ours = {each["metadata"]["name"] for each in desired if each["kind"] == "Service"}
        if others := sorted(await self._services_of(workload) - ours):
            message = "other Services select its pods, and follow neither gates nor the drain"
            log.warning(message, service=str(self.service.key), others=", ".join(others))

    async def _services_of(self, workload: Manifest) -> set[str]:
        kind = await self.cluster.api.resource("v1", "Service")
        services = await self.cluster.api.list(kind, self.service.namespace)
        return {each["metadata"]["name"] for each in services if selects(each, workload)}

    async def _wait(self, obstacle: str) -> Result:
        await self._forget_a_false_start()
        message = f"waiting to adopt: {obstacle}"
        self._reporter.record_unstarted(self.service.key, Phase.WAITING, message, clock.now())
        return Result(_LOOK_AGAIN, exit_status=ExitStatus.WAITING)

    async def _forget_a_false_start(self) -> bool:
        """Without `adopt` it got as far as a ServiceRollout, whose size and weights are void."""
        rollout = self.cluster.rollout(self.service.key)
        if rollout:
            await self.cluster.applier.delete(rollout)
        return rollout is not None

    async def _read(self, api_version: str, kind: str, name: str) -> Manifest | None:
        return await self.cluster.read(api_version, kind, self.service.namespace, name)
