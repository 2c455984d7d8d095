"""A workload that was adopted, as one more revision: how it is observed and resized."""

from dataclasses import dataclass

from reconciler.adoption import preflight, record
from reconciler.adoption.record import Adoption
from reconciler.adoption.workload import as_our_revision, is_active, own_selector
from reconciler.controller.informers.cluster import Cluster
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, marked
from reconciler.core.ownership import revision_of
from reconciler.draining import marks
from reconciler.draining.groups import admissions
from reconciler.kube import clock
from reconciler.kube.errors import Refused
from reconciler.kube.groups import folded
from reconciler.kube.pods import is_terminating, pods_in, trim_pod
from reconciler.render.groups import spec_of
from reconciler.render.revision import selector
from reconciler.render.roles import Part
from reconciler.render.workloads import freeze
from reconciler.rollout.observed import Observed
from reconciler.spec.resolved import Service
from reconciler.workloads import WORKLOADS
from reconciler.workloads.leader_worker_set import member

_POLL = 0.5  # its new pods are born without the label that we watch
_LOCKED = 423


@dataclass
class Adopted:
    cluster: Cluster
    service: Service
    workload: Manifest
    adoption: Adoption
    pods: dict[str, Manifest]  # by name

    @property
    def revision(self) -> str:
        return self.adoption.revision

    @property
    def note(self) -> str:
        key, differs_at = ObjectKey.of(self.workload), self.adoption.differs_at
        if record.digest_of_pods(self.workload) != self.adoption.template:
            return f"something else has edited the pod template of the adopted {key}"
        unlike = differs_at and f", which differed from Git in {differs_at}"
        return f"{self.revision} is the adopted {key}{unlike}"

    def seen_in(self, live: list[Manifest]) -> list[Manifest]:
        """`live`, with the workload as if we had made it."""
        service, revision = self.service, self.revision
        is_current = revision == service.revision
        ours = freeze(service) if is_current else as_our_revision(self.workload, service, revision)
        spec = spec_of(ours) if ours.group else {"template": ours.template}
        spec |= {"replicas": self.workload["spec"].get("replicas", 0)}  # a DaemonSet has none
        kinds = ("Pod", *WORKLOADS)
        others = (x for x in live if not (x["kind"] in kinds and revision_of(x) == revision))
        pods = map(self._seen, self.pods.values())
        workload = marked(self.workload, {labels.REVISION: revision}, {})
        return [*others, *folded([workload | {"spec": spec}, *pods])]

    def serving(self) -> set[str]:
        """The uids of the pods that its Services should list."""
        active = (x for x in pods_in(self.seen_in([])) if not is_terminating(x))
        ready = (x for x in active if x["summary"]["ready"] and "withdrawn_at" not in x["summary"])
        return {each["metadata"]["uid"] for each in ready}

    def _seen(self, pod: Manifest) -> Manifest:
        seen = trim_pod(pod)
        seen["metadata"]["labels"] = selector(self.service, self.revision)
        seen["summary"]["ready"] &= pod == self._enlisted(pod)
        return seen

    def requeue_after(self, observed: Observed) -> float | None:
        pods = observed[self.revision]
        return _POLL if pods.terminating > pods.stuck or not pods.caught_up else None

    async def label_pods(self) -> None:
        """Its template is never edited, so each pod that it makes is born without our labels."""
        for pod in list(self.pods.values()):
            if is_active(pod):
                await self._edit(pod, self._enlisted(pod))

    async def admit_whole_groups(self) -> None:
        for name, edit in admissions({x["metadata"]["name"]: x for x in pods_in(self.seen_in([]))}):
            await self._edit(self.pods[name], edit(self.pods[name], clock.now()))

    async def resize(self, part: Part, draining: int) -> None:
        cluster, replicas, wanted = self.cluster, self.workload["spec"]["replicas"], part.wanted
        if wanted != replicas and (rival := await rival_of(cluster, self.workload)):
            raise Refused(rival, _LOCKED)
        resized = marks.resized(self.workload, wanted + draining, wanted)
        resized = marked(resized, {}, {labels.SHARE: part.annotations.get(labels.SHARE)})
        if resized != self.workload:
            resized = WORKLOADS[resized["kind"]].ready_to_resize(resized)
        self.workload = await cluster.applier.edit(self.workload, resized)

    def _enlisted(self, pod: Manifest) -> Manifest:
        """One that is neither withdrawn nor in service must not stay the cheapest to delete."""
        if record.annotation(pod, labels.WITHDRAWN) and not marks.is_withdrawn(pod):
            pod = marks.in_service(pod, clock.now())
        place = member(pod)
        own = marks.NEVER_SERVES if place and place.leader != pod["metadata"]["name"] else {}
        return marked(pod, selector(self.service, self.revision) | own, {})

    async def _edit(self, pod: Manifest, edited: Manifest) -> None:
        if edited != pod:
            reply = await self.cluster.applier.edit(pod, edited, cache=self.cluster.pods)
            self.pods[pod["metadata"]["name"]] = reply


async def observe_adopted(
    cluster: Cluster, service: Service, stored: Adoption | None = None
) -> Adopted | None:
    if not (found := await find(cluster, service.key, stored)):
        return None
    pods = {pod["metadata"]["name"]: pod for pod in await pods_of(cluster, found[0])}
    return Adopted(cluster, service, *found, pods)


async def claim(cluster: Cluster, service: Service, workload: Manifest, adoption: Adoption) -> None:
    await cluster.owned.watch(
        await cluster.api.resource(WORKLOADS[adoption.kind].api_version, adoption.kind)
    )
    ours = record.claimed(workload, adoption, cluster.owner, service.name)
    await cluster.applier.edit(workload, ours)


async def reclaim(cluster: Cluster, service: Service, adoption: Adoption) -> None:
    """Puts our marks back on a workload that has lost them, as by `kubectl replace`."""
    is_marked = record.adopted_among(cluster.owned.group(service.key))
    if not is_marked and (live := await _find_again(cluster, service.key, adoption)):
        await claim(cluster, service, live, adoption)


async def find(
    cluster: Cluster, key: ServiceKey, stored: Adoption | None
) -> tuple[Manifest, Adoption] | None:
    """By its marks, or else by what was stored, as a suspended service does not repair them."""
    if found := record.adopted_among(cluster.owned.group(key)):
        return found
    live = await _find_again(cluster, key, stored) if stored else None
    return (live, stored) if live and stored else None


async def _find_again(cluster: Cluster, key: ServiceKey, adoption: Adoption) -> Manifest | None:
    """The very workload that was adopted, unless another has taken it since."""
    live = await cluster.read(
        WORKLOADS[adoption.kind].api_version, adoption.kind, key.namespace, adoption.name
    )
    is_same = live and live["metadata"]["uid"] == adoption.uid
    return live if live and is_same and record.is_free_for(live, cluster.owner, key.name) else None


async def rival_of(cluster: Cluster, workload: Manifest) -> str:
    kind = await cluster.api.resource("autoscaling/v2", "HorizontalPodAutoscaler")
    autoscalers = await cluster.api.list(kind, workload["metadata"]["namespace"])
    return next(preflight.in_autoscalers(workload, autoscalers), "")


async def pods_of(cluster: Cluster, workload: Manifest) -> list[Manifest]:
    """Asked for afresh. The workload's status changes with its pods, and that wakes the service."""
    found = await cluster.pods_with(workload["metadata"]["namespace"], own_selector(workload))
    return [pod for pod in found if WORKLOADS[workload["kind"]].owns(workload, pod)]


def listed_pods(live: list[Manifest]) -> set[str]:
    return {uid for each in live if each["kind"] == "EndpointSlice" for uid in each["ready"]}
