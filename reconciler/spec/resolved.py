"""A service with its references followed: all that a rollout needs, and no Secret's value."""

from functools import cached_property

from pydantic import ConfigDict, Field

from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, digest
from reconciler.spec.adoption import Workload
from reconciler.spec.analysis import Analysis, AnalysisRef
from reconciler.spec.autoscaling import Autoscaling
from reconciler.spec.experiment import ExperimentStep
from reconciler.spec.exposure import Exposure
from reconciler.spec.hooks import Hooks
from reconciler.spec.inference_pool import InferencePool, PoolRef
from reconciler.spec.load_source import PodMetrics
from reconciler.spec.policy import After, Policy
from reconciler.spec.proxy import Proxy
from reconciler.spec.restarts import Stamp, Watched
from reconciler.spec.roles import Roles, resized, size_of
from reconciler.spec.schema import Model
from reconciler.spec.service import Port, Role, Route
from reconciler.spec.start_time import start_allowance
from reconciler.spec.warm_up import WarmUp
from reconciler.workloads import IN_PLACE, WORKLOADS
from reconciler.workloads.base import WorkloadKind
from reconciler.workloads.leader_worker_set import is_group

_OF_A_REVISION = ("template", "workload", "config", "ports", "proxy", "warm_up", "pool")


class ComparisonService(Model):
    """A Service that selects only the canary and its baseline, so that a test loads both alike."""

    name: str
    ports: tuple[Port, ...]
    destination_rule: Manifest = {}


class Service(Model):
    """The keys of `fingerprint` are these fields' aliases, so a renamed field keeps its old one."""

    model_config = ConfigDict(validate_by_name=True)

    namespace: str
    name: str
    labels: dict[str, str] = {}
    replicas: int  # with `autoscaling`, Git gives only the size that a plan assumes
    revision: str
    template: Manifest  # of the pods that take requests, as its author wrote it
    workload: Manifest | None = None  # the rest of what `workloadRef` names, unless a Deployment
    roles: dict[str, Role] = {}  # with them, `replicas` and `template` are those of one of them
    config: tuple[str, ...] = ()  # what rolls with it, as `ConfigMap/name` or `Secret/name`
    ports: tuple[Port, ...] = ()
    routes: tuple[Route, ...] = ()
    exposure: Exposure = Exposure()
    node_ports: dict[str, int] = {}  # by the port's name; `ports` are a revision's, and have none
    preview: str | None = None  # the name of its preview Service
    after: tuple[After, ...] = ()
    hooks: Hooks = Hooks()
    min_ready_seconds: int = 0
    requests_in_flight: PodMetrics | None = None  # None: wherever a known metric is found
    proxy: Proxy | None = None  # `ports` lead to it
    warm_up: WarmUp | None = None
    pool: InferencePool | None = None  # part of the revision
    pool_ref: PoolRef | None = None  # as Git has it today, even under a pin
    policy_name: str = "progressive"
    policy: Policy = Policy()
    analyses: dict[str, Analysis] = {}  # those that the policy names, by `analysis_key`
    templates: dict[str, str] = {}  # the repository's own templates that it uses
    pinned_to: str = ""
    restart_on: tuple[Watched, ...] = ()
    stamps: tuple[Stamp, ...] = ()  # the restarts that make `revision` of `code`
    comparison_service: ComparisonService | None = Field(default=None, alias="pair")
    # Those of `otherServices` and of its chart, which get our selector.
    other_services: tuple[Manifest, ...] = Field(default=(), alias="fronts")
    monitored: tuple[str, ...] = ()  # the labels by which a monitor finds its Service
    autoscaling: Autoscaling | None = None
    # A lasting traffic split: the rollout ends at this percent, and that revision keeps the rest.
    split_percent: int | None = Field(default=None, alias="split")
    split_with: str = Field(default="", alias="beside")
    # Each tag has a Service and a host of its own, which lead to one revision.
    tagged_revisions: dict[str, str] = Field(default={}, alias="tags")
    adopt: Workload | None = None
    prune: bool = True  # or else its objects stay behind when it leaves Git

    @property
    def key(self) -> ServiceKey:
        return ServiceKey(self.namespace, self.name)

    @property
    def kind(self) -> WorkloadKind:
        return WORKLOADS[self.workload["kind"] if self.workload else "Deployment"]

    @property
    def runs_in_place(self) -> bool:
        return self.kind.kind in IN_PLACE

    @property
    def workload_key(self) -> ObjectKey:
        """One that runs in place keeps its written name. Any other is a revision's."""
        if self.workload and self.runs_in_place:
            return self.kind.key(self.namespace, self.workload["metadata"]["name"])
        return self.kind.key(self.namespace, self.kind.name(self.name, self.revision))

    @property
    def code(self) -> str:
        """Its revision without any restart."""
        return self.stamps[0].of if self.stamps else self.revision

    @property
    def is_rotated(self) -> bool:
        """Restarted for a change in the cluster, so Git does not know its revision."""
        return any(stamp.changed for stamp in self.stamps)

    @property
    def group(self) -> Manifest | None:
        """`workload`, where a replica is a group of pods."""
        return self.workload if is_group(self.workload) else None

    @property
    def pod_templates(self) -> dict[str, Manifest]:
        return pod_templates(self.template, self.workload, self.roles)

    @property
    def images(self) -> tuple[str, ...]:
        found = [x["image"] for each in self.pod_templates.values() for x in containers(each)]
        return tuple(dict.fromkeys(found) if self.group else found)

    @property
    def start_allowance(self) -> float:
        """The most seconds that a pod may take to start before the deadline counts."""
        warming = self.warm_up.seconds if self.warm_up else 0
        pods = map(containers, self.pod_templates.values())
        return max(sum(map(start_allowance, each)) for each in pods) + warming

    @property
    def awaits(self) -> tuple[After, ...]:
        return self.after + self.policy.after

    def analysis(self, ref: AnalysisRef) -> Analysis:
        return self.analyses[analysis_key(ref)]

    def analyses_of(self, step: ExperimentStep) -> dict[str, Analysis]:
        key = analysis_key(step)
        return {k.removeprefix(key): x for k, x in self.analyses.items() if k.startswith(key)}

    @cached_property
    def stored(self) -> Manifest:
        return self.model_dump(mode="json", exclude_none=True)

    @cached_property
    def fingerprint(self) -> str:
        # Without defaults, so that a field added by a later release is no change to the service.
        return digest(self.model_dump(mode="json", exclude_defaults=True), 20)

    def but(self, **changes: object) -> "Service":
        """A changed copy. Unlike `model_copy`, it does not carry the cached values over."""
        fields = {name: getattr(self, name) for name in Service.model_fields}
        return Service.model_construct(**{**fields, **changes})

    def with_pods_of(self, other: "Service") -> "Service":
        """With all that the pods of `other` are made of, but under its own size and policy.

        A size that counts other roles, or the same in another ratio, cannot be kept.
        """
        pods = {field: getattr(other, field) for field in _OF_A_REVISION}
        if self.runs_in_place:  # there is only the one workload
            pods["workload"] = self.workload
        if roles := resized(other.roles, self.roles):
            return self.but(**pods, roles=roles, replicas=size_of(roles), autoscaling=None)
        return self.but(**pods, roles={}, replicas=(other if self.roles else self).replicas)


def pod_templates(
    template: Manifest, workload: Manifest | None, roles: Roles
) -> dict[str, Manifest]:
    """Every pod template of a revision, by name. A workload's main one has the name ""."""
    if roles:
        return {name: role.template for name, role in sorted(roles.items())}
    others = WORKLOADS[workload["kind"]].other_templates(workload) if workload else {}
    return {"": template, **others}


def analysis_key(ref: AnalysisRef | ExperimentStep) -> str:
    return digest(ref.model_dump(mode="json", exclude_defaults=True))


def containers(template: Manifest) -> list[Manifest]:
    return [*template["spec"].get("initContainers", []), *template["spec"]["containers"]]


def named_ports(template: Manifest) -> dict[str, int]:
    ports = (port for each in containers(template) for port in each.get("ports", []))
    return {port["name"]: port["containerPort"] for port in ports if "name" in port}


def server_port(target: int | str, template: Manifest) -> int | None:
    """The number of a container's port."""
    return target if isinstance(target, int) else named_ports(template).get(str(target))
