"""Follows single Secrets and ConfigMaps, and keeps of each only a hash of its data."""

import asyncio
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from reconciler.core.errors import Unreachable
from reconciler.core.objects import Manifest, ObjectKey, digest
from reconciler.kube.errors import Conflict, Refused
from reconciler.kube.informer import Informer
from reconciler.kube.resource import SECRETS, Resource
from reconciler.kube.store import Store

if TYPE_CHECKING:
    from reconciler.kube.client import Api

User = TypeVar("User", bound=Hashable)

RESOURCES = {
    "Secret": SECRETS,
    "ConfigMap": Resource("v1", "ConfigMap", "configmaps", namespaced=True),
}
_WATCH_SECONDS = 300


@dataclass
class _Followed(Generic[User]):
    informer: Informer
    task: asyncio.Task[None]
    tried: asyncio.Event  # to list it
    users: set[User] = field(default_factory=set)


class Digests(Generic[User]):
    """One watch for each object, for as long as any user names it."""

    def __init__(self, api: "Api", tasks: asyncio.TaskGroup, wake: Callable[[User], None]) -> None:
        self._api, self._tasks, self._wake = api, tasks, wake
        self._followed: dict[ObjectKey, _Followed[User]] = {}
        self._wanted: dict[User, Collection[ObjectKey]] = {}

    async def follow(self, user: User, keys: Collection[ObjectKey]) -> None:
        """From now on `user` names just these. Returns once each has been asked for."""
        for key in set(self._wanted.pop(user, ())).difference(keys):
            self._followed[key].users.remove(user)
            if not self._followed[key].users:
                self._followed.pop(key).task.cancel()
        for key in keys:
            self._wanted[user] = keys
            if key not in self._followed:
                self._followed[key] = self._start(key)
            self._followed[key].users.add(user)
        for key in keys:
            await self._followed[key].tried.wait()

    def get(self, key: ObjectKey) -> str:
        """Not salted, so never to be stored or shown. Empty for an object with no data, or none."""
        entry = self._followed[key].informer.store.entries.get(key)
        return entry.manifest["digest"] if entry else ""

    def is_refused(self, key: ObjectKey) -> bool:
        return self._followed[key].informer.forbidden

    def close(self) -> None:
        for each in self._followed.values():
            each.task.cancel()

    def _start(self, key: ObjectKey) -> _Followed[User]:
        def notify(*_: object) -> None:
            for user in followed.users:
                self._wake(user)

        async def run() -> None:
            with suppress(Conflict, Refused, Unreachable):  # the informer tries again, and logs it
                await informer.list()
            followed.tried.set()
            await informer.run()

        store = Store("", _hashed, notify)
        informer = Informer(
            self._api, RESOURCES[key.kind], store, _WATCH_SECONDS, key.namespace, key.name
        )
        followed: _Followed[User] = _Followed(
            informer, self._tasks.create_task(run()), asyncio.Event()
        )
        return followed


def _hashed(manifest: Manifest) -> Manifest:
    """Annotations go too: kubectl copies the data into one."""
    data = {name: manifest[name] for name in ("data", "binaryData") if manifest.get(name)}
    return {"digest": digest(data, 64) if data else ""}
