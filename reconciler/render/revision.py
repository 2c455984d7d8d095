"""A revision as it runs: its final pod template, and its own copies of the configuration."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from reconciler.core import labels
from reconciler.core.names import config_copy_name
from reconciler.core.objects import Manifest
from reconciler.draining.marks import IN_SERVICE
from reconciler.render.sidecar import DEFAULT_GRACE_SECONDS, add_proxy
from reconciler.render.warm_up import add_warm_up
from reconciler.spec.inference_pool import InferencePool
from reconciler.spec.resolved import Service, pod_templates
from reconciler.spec.restarts import annotation
from reconciler.spec.revision import config_references
from reconciler.spec.roles import counts_of
from reconciler.spec.service import Port, Role
from reconciler.workloads import template_of
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET, is_group


@dataclass(frozen=True)
class Revision:
    """Stored for as long as it has pods, so that no later policy or release can restart them."""

    template: Manifest
    ports: tuple[Port, ...] = ()
    roles: Mapping[str, Role] = field(default_factory=dict)  # with them, `template` is one's
    size: int = 0  # its own, once Git has gone on to roles, whose sizes are not for its pods
    pool: InferencePool | None = None
    awaits_pool: bool = False  # that has never been ready, so routes give it no weight
    group: Manifest | None = None  # as `Service.workload`; with it, `template` is the leader's

    @property
    def counts(self) -> dict[str, int]:
        """Each role's pods at full size. Empty where one replica is simply one pod."""
        return {"": self.size} if self.size else counts_of(self.roles)

    @property
    def group_size(self) -> int:
        return LEADER_WORKER_SET.size(self.group) if self.group else 1

    @property
    def pod_templates(self) -> dict[str, Manifest]:
        """By the same names as `Service.pod_templates`."""
        return pod_templates(self.template, self.group, self.roles)


def revision_in(workload: Manifest, ports: tuple[Port, ...]) -> Revision:
    """Read back from the object that runs it."""
    group = LEADER_WORKER_SET.settings(workload) if is_group(workload) else None
    return Revision(template_of(workload), ports, group=group)


def selector(service: Service, revision: str = "") -> dict[str, str]:
    return {labels.SERVICE: service.name} | ({labels.REVISION: revision} if revision else {})


def staying(service: Service, annotations: Manifest | None = None) -> Manifest:
    """Metadata by which an object is left behind even if the ServiceRollout is lost."""
    return {} if service.prune else {"annotations": (annotations or {}) | {labels.PRUNE: "false"}}


def pod_template(service: Service, name: str = "") -> Manifest:
    """One of the author's templates with our labels, the revision's configuration and the drain."""
    template = copy.deepcopy(service.pod_templates[name] if name else service.template)
    metadata = template.pop("metadata", {})
    ours = selector(service, service.revision) | IN_SERVICE
    metadata["labels"] = metadata.get("labels", {}) | ours
    if service.comparison_service:
        metadata["labels"][labels.COMPARISON] = service.revision
    if service.stamps:
        metadata["annotations"] = metadata.get("annotations", {}) | annotation(service.stamps)
    takes_requests = service.roles[name].serves if name in service.roles else not name
    if service.warm_up and takes_requests:
        add_warm_up(template["spec"], service.warm_up)
    _name_config_copies(service, template)
    if service.proxy and not name:
        add_proxy(template["spec"], service.proxy, service.policy)
    else:
        add_drain(template["spec"], math.ceil(service.policy.lingers_for))
    return {"metadata": metadata, **template}


def frozen_pool(service: Service) -> InferencePool | None:
    """Its picker reads the revision's own copies of the configuration too."""
    if pool := copy.deepcopy(service.pool):
        _name_config_copies(service, pool.picker_template)
    return pool


def _name_config_copies(service: Service, template: Manifest) -> None:
    for config, holder, key in config_references(template):
        if config in service.config:
            holder[key] = config_copy_name(service.name, service.revision, holder[key])


def add_drain(spec: Manifest, seconds: int) -> None:
    """A dying pod is still routed to for a moment, so it must outlive its own removal."""
    hookless = [c for c in spec["containers"] if not c.get("lifecycle", {}).get("preStop")]
    if not (seconds and hookless):
        return
    for container in hookless:
        container.setdefault("lifecycle", {})["preStop"] = {"sleep": {"seconds": seconds}}
    grace = spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS)
    spec["terminationGracePeriodSeconds"] = grace + seconds


def config_copies(service: Service, config: Mapping[str, Manifest]) -> list[Manifest]:
    return [
        {
            "apiVersion": "v1",
            "kind": kind,
            "metadata": {
                "name": config_copy_name(service.name, service.revision, name),
                "namespace": service.namespace,
                "labels": selector(service, service.revision),
                **staying(service),
            },
            "immutable": True,
            **content,
        }
        for reference, content in config.items()
        for kind, name in [reference.split("/", 1)]
    ]
