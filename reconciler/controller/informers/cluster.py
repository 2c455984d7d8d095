"""The Kubernetes API as reconcilers use it: informer caches to read, and a client to write.

A standby keeps the caches up too, so that it can take over at once.
"""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial

from reconciler.controller.decryption.secrets import EncryptedSecrets
from reconciler.controller.informers.attached_policies import PolicyCache
from reconciler.controller.informers.room_uses import RoomUses
from reconciler.controller.informers.route_claims import LiveClaims
from reconciler.controller.service_rollout import (
    KIND,
    rollout_key,
)
from reconciler.controller.settings import Settings
from reconciler.controller.shard import Shard
from reconciler.controller.subscriptions import Subscriptions
from reconciler.controller.workqueue import Key
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey
from reconciler.core.ownership import service_of
from reconciler.experiment.manifests import experiment_of
from reconciler.kube.apply import Applier
from reconciler.kube.cache import Cache
from reconciler.kube.client import Api
from reconciler.kube.groups import folded
from reconciler.spec.experiment import RUN_KIND
from reconciler.workloads import READABLE

_ESSENTIAL = (
    *((x.group, x.kind) for x in READABLE.values()),
    ("", "Service"),
    (labels.GROUP, KIND),
)


def subject_of(live: Manifest) -> Key | None:
    return service_of(live) or experiment_of(live)


class Cluster:
    def __init__(self, settings: Settings, api: Api, tasks: asyncio.TaskGroup) -> None:
        self.api, self.owner = api, settings.owner
        self.selector = f"{labels.OWNER}={settings.owner}"
        in_shard = partial(_is_cached_by, settings.shard)
        cache = partial(
            Cache, api, tasks, selector=self.selector, group_by=subject_of, keeps=in_shard
        )
        self.owned = cache()  # what we applied
        self.pods = cache()  # and their EndpointSlices, both trimmed
        # Routes and autoscalers of any owner, of the kinds that some service needs.
        self.referenced = Cache(api, tasks, selector="", group_by=scale_target)
        self.nodes = Cache(api, tasks, selector="", group_by=lambda _: None)  # for DaemonSets
        self.policies = PolicyCache(api, tasks)
        self.claims = LiveClaims(api, self.referenced)
        self.room_uses = RoomUses(api, tasks, self.selector)
        self.applier = Applier(api, self.owned, settings.owner)
        self.secrets = EncryptedSecrets(self.owned)
        self.route_watchers = Subscriptions[ObjectKey]()
        self.policy_watchers = Subscriptions[ServiceKey]()  # to a pool, or its picker

    @property
    def sees_the_workloads(self) -> bool:
        """Other kinds may be stale: writes to them are guarded, and they move no pod."""
        return self.pods.healthy and not any(self.owned.is_broken(*kind) for kind in _ESSENTIAL)

    def may_write(self) -> bool:
        return self.api.may_write()

    def rollout(self, key: ServiceKey) -> Manifest | None:
        return self.owned.get(rollout_key(key))

    def rollouts(self) -> Iterable[Manifest]:
        return self.owned.of_kind(labels.GROUP, KIND)

    def live(self, key: ServiceKey) -> list[Manifest]:
        """The service's objects, with its pods and endpoints. A group of pods is one pod here."""
        made = (x for x in self.owned.group(key) if x["kind"] not in ("Pod", "EndpointSlice"))
        return folded([*made, *self.pods.group(key)])

    async def read(self, api_version: str, kind: str, namespace: str, name: str) -> Manifest | None:
        """From the API server, and not from a cache."""
        return await self.api.get(await self.api.resource(api_version, kind), namespace, name)

    async def pods_with(self, namespace: str, selector: Mapping[str, str]) -> list[Manifest]:
        """From the API server, and not from a cache."""
        text = ",".join(f"{name}={value}" for name, value in selector.items())
        return await self.api.list(await self.api.resource("v1", "Pod"), namespace, text)

    def close(self) -> None:
        caches = (self.owned, self.pods, self.referenced, self.nodes, self.policies)
        for cache in (*caches, self.room_uses):
            cache.close()
        self.secrets.close()


def _is_cached_by(shard: Shard, live: Manifest) -> bool:
    """The first shard applies plain routes, so it needs the weights of every service."""
    if shard.of == 1 or not (service := service_of(live)) or shard.holds(service):
        return True
    return shard.is_first and live["kind"] in (KIND, RUN_KIND)


def scale_target(manifest: Manifest) -> ObjectKey | None:
    """What a HorizontalPodAutoscaler sizes."""
    if manifest["kind"] != "HorizontalPodAutoscaler":
        return None
    target = manifest["spec"]["scaleTargetRef"]
    group = target.get("apiVersion", "apps/v1").rpartition("/")[0]
    return ObjectKey(group, target["kind"], manifest["metadata"]["namespace"], target["name"])
