"""Reads from a pod's status whether it is still within the time that it has to start."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from reconciler.core.objects import Manifest, dig
from reconciler.rollout.starts import Start
from reconciler.spec.resolved import containers
from reconciler.spec.start_time import start_allowance, warm_up_allowance


def start_of(pod: Manifest) -> Manifest | None:
    """For the pod's summary: the container that it may have to wait for the longest."""
    return max(_starts(pod), key=lambda each: each.get("until", 0), default=None)


def starts_in(summaries: Iterable[Manifest], now: float) -> tuple[Start, ...]:
    found = (each["start"] for each in summaries if "start" in each)
    current = (each for each in found if now <= each.get("until", now))
    return tuple(sorted(Start(each["container"], each["allowance"]) for each in current))


def _starts(pod: Manifest) -> Iterator[Manifest]:
    statuses = {
        status["name"]: status
        for kind in ("initContainerStatuses", "containerStatuses")
        for status in dig(pod, "status", kind, default=[])
    }
    unready = [each for each in containers(pod) if not dig(statuses, each["name"], "ready")]
    for container in unready:
        name = container["name"]
        since = dig(statuses, name, "state", "running", "startedAt")
        if not since or statuses[name].get("restartCount"):
            continue
        if allowance := start_allowance(container, started=bool(statuses[name].get("started"))):
            until = datetime.fromisoformat(since).timestamp() + allowance
            yield {"container": name, "allowance": allowance, "until": until}
        elif len(unready) == 1 and (allowance := warm_up_allowance(container)):
            # A pod does not say when its other containers became ready, so `StartTimer` ends this.
            yield {"container": name, "allowance": allowance}
