"""Asks the pods of a plain workload why it is not ready.

Those pods have no label of ours, since adding one would restart them, so no informer holds them.
They are listed by the workload's selector, and only for as long as it is not Current.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

from reconciler.core.errors import Unreachable
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.health import ObjectHealth
from reconciler.health.pods import cause_among, explained
from reconciler.kube.client import Api
from reconciler.kube.errors import Conflict, Refused
from reconciler.kube.selector import as_text

_SHORTEST_PAUSE, _LONGEST_PAUSE = 4.0, 120.0  # seconds
_LISTS_PER_SECOND = 10  # for all workloads together


@dataclass(frozen=True)
class _Inquiry:
    generation: int
    began_at: float
    due_at: float
    cause: ObjectHealth | None = None


def makes_pods(key: ObjectKey) -> bool:
    return key.group == "apps" or key[:2] == ("batch", "Job")


class PodCauses:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._inquiries: dict[ObjectKey, _Inquiry] = {}

    async def explain(
        self, live: Manifest, health: ObjectHealth, now: float
    ) -> tuple[ObjectHealth, float]:
        """Also returns the seconds until the pods are worth another look."""
        key, generation = ObjectKey.of(live), live["metadata"].get("generation", 0)
        inquiry = self._inquiries.get(key)
        if not inquiry or inquiry.generation != generation:
            inquiry = _Inquiry(generation, now, now + self._pause(0))
        elif now >= inquiry.due_at:
            inquiry = replace(inquiry, due_at=now + self._pause(now - inquiry.began_at))
            with suppress(Conflict, Refused, Unreachable):  # the deadline needs no cause
                inquiry = replace(inquiry, cause=cause_among(live, await self._selected(live)))
        self._inquiries[key] = inquiry
        return explained(health, inquiry.cause), inquiry.due_at - now

    def forget(self, key: ObjectKey) -> None:
        self._inquiries.pop(key, None)

    def _pause(self, elapsed: float) -> float:
        own = min(elapsed / 5, _LONGEST_PAUSE)
        return max(_SHORTEST_PAUSE, own, len(self._inquiries) / _LISTS_PER_SECOND)

    async def _selected(self, live: Manifest) -> list[Manifest]:
        selector = as_text(dig(live, "spec", "selector", default={}))
        pods = await self._api.resource("v1", "Pod")
        return await self._api.list(pods, live["metadata"]["namespace"], selector)
