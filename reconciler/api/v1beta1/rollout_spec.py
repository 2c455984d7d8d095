"""A ServiceRollout's `spec.accepted`."""

from pydantic import Field

from reconciler.api.codec import Stored
from reconciler.api.v1beta1.analysis import Analysis
from reconciler.core.objects import Manifest
from reconciler.spec.adoption import Workload
from reconciler.spec.autoscaling import Autoscaling
from reconciler.spec.exposure import Exposure
from reconciler.spec.hooks import Hooks
from reconciler.spec.inference_pool import InferencePool, PoolRef
from reconciler.spec.load_source import PodMetrics
from reconciler.spec.policy import After, Policy
from reconciler.spec.proxy import Proxy
from reconciler.spec.restarts import Watched
from reconciler.spec.schema import added
from reconciler.spec.service import Port, Role, Route
from reconciler.spec.warm_up import WarmUp


class Stamp(Stored):
    of: str
    at: str
    changed: tuple[str, ...] = ()


class ComparisonService(Stored):
    name: str
    ports: tuple[Port, ...]
    destination_rule: Manifest = {}


class Service(Stored):
    namespace: str
    name: str
    labels: dict[str, str] = {}
    replicas: int
    revision: str
    template: Manifest
    config: tuple[str, ...] = ()
    ports: tuple[Port, ...] = ()
    routes: tuple[Route, ...] = ()
    exposure: Exposure = Exposure()
    node_ports: dict[str, int] = {}
    preview: str | None = None
    after: tuple[After, ...] = ()
    hooks: Hooks = Hooks()
    min_ready_seconds: int = 0
    policy_name: str = "progressive"
    policy: Policy = Policy()
    analyses: dict[str, Analysis] = {}
    templates: dict[str, str] = {}
    pinned_to: str = ""
    restart_on: tuple[Watched, ...] = ()
    stamps: tuple[Stamp, ...] = ()
    comparison_service: ComparisonService | None = Field(None, alias="pair")
    other_services: tuple[Manifest, ...] = Field((), alias="fronts")
    autoscaling: Autoscaling | None = None
    split_percent: int | None = Field(None, alias="split")
    split_with: str = Field("", alias="beside")
    tagged_revisions: dict[str, str] = Field({}, alias="tags")
    adopt: Workload | None = None
    prune: bool = True
    requests_in_flight: PodMetrics | None = added(None)
    proxy: Proxy | None = added(None)
    warm_up: WarmUp | None = added(None)
    monitored: tuple[str, ...] = added(())
    pool: InferencePool | None = added(None)
    pool_ref: PoolRef | None = added(None)
    workload: Manifest | None = added(None)
    roles: dict[str, Role] = added({})


class Blame(Stored):
    fingerprint: str
    commit: str
    unfreezes: bool = False
    revision: str = added("")
    revision_commit: str = added("")


class Accepted(Stored):
    service: Service
    blame: Blame
    sources: tuple[str, ...]
