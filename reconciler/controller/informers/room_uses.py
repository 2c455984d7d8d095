"""Every service's use of spare room, as the ServiceRollouts of all shards show it.

The watch starts when a pod first lacks room, so a cluster with room to spare pays nothing for it.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from pydantic import ValidationError

from reconciler.controller.service_rollout import KIND, ROOM_USE
from reconciler.controller.subscriptions import Subscriptions
from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.kube.cache import Cache
from reconciler.kube.client import Api
from reconciler.rollout.room import RoomUse, Turn

_ANY_HOLDER, _ANY_FIRST = "holder", "first"  # beside these, a subject is a service


class RoomUses:
    def __init__(self, api: Api, tasks: asyncio.TaskGroup, selector: str) -> None:
        self.wake: Callable[[ServiceKey], None] = lambda _: None
        self._api = api
        self._cache = Cache(
            api, tasks, selector=selector, on_change=self._changed, group_by=lambda _: None
        )
        self._uses: dict[ServiceKey, RoomUse] = {}
        self._firsts: dict[ServiceKey, RoomUse] = {}  # those that go first, and lack room
        self._watchers = Subscriptions[str]()

    async def besides(self, key: ServiceKey, *, lacks_room: bool) -> tuple[RoomUse, ...]:
        """A service that lacks nothing hears only of those that it must let go first."""
        if lacks_room:
            await self._cache.watch(await self._api.resource(labels.API_VERSION, KIND), trim=_trim)
        known = self._uses if lacks_room else self._firsts
        return tuple(use for other, use in known.items() if other != key)

    def follow(self, key: ServiceKey, turn: Turn) -> None:
        """Wakes the service at the next change that may concern its turn."""
        for subject in (turn.holder or _ANY_HOLDER, _ANY_FIRST):
            self._watchers.add(subject, key)

    def close(self) -> None:
        self._cache.close()

    def _changed(self, rollout: Manifest) -> None:
        where = ObjectKey.of(rollout)
        key, use = ServiceKey(where.namespace, where.name), _read(self._cache.get(where))
        before = self._uses.pop(key, None)
        self._firsts.pop(key, None)
        if use:
            self._uses[key] = use
            if use.goes_first and use.turn:
                self._firsts[key] = use
        if use == before:
            return
        subjects = {
            str(key): True,
            _ANY_HOLDER: use and use.holds,
            _ANY_FIRST: use and use.goes_first,
        }
        for subject in filter(subjects.get, subjects):
            for waiter in self._watchers.pop(subject):
                self.wake(waiter)


def _read(rollout: Manifest | None) -> RoomUse | None:
    if rollout and rollout["room"]:
        with suppress(ValidationError):  # its own reconcile writes it again
            return ROOM_USE.decode(rollout["room"])
    return None


def _trim(rollout: Manifest) -> Manifest:
    metadata = {x: rollout["metadata"][x] for x in ("namespace", "name", "uid", "resourceVersion")}
    kind = {x: rollout[x] for x in ("apiVersion", "kind")}
    return kind | {"metadata": metadata, "room": dig(rollout, "status", "room")}
