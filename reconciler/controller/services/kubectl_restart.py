"""`kubectl rollout restart`, whose rolling update would not count the pods that are terminating.

The edit is undone before an old pod goes, and the restart is made as a revision of its own.
"""

from collections.abc import Iterator
from typing import NamedTuple

from reconciler.adoption.record import annotation
from reconciler.controller.informers.cluster import Cluster
from reconciler.core import labels
from reconciler.core.objects import Manifest, dig, marked
from reconciler.core.ownership import part_of
from reconciler.kube.pods import is_terminating, pods_in


class RestartRequest(NamedTuple):
    deployment: Manifest
    at: str
    before: str | None  # the annotation that its running pods have


def requests_in(live: list[Manifest]) -> Iterator[RestartRequest]:
    """One that Kubernetes has got far with, while the controller was down, is left to finish."""
    for each in live:
        at = dig(each, "spec", "template", "metadata", "annotations", labels.KUBECTL_RESTART)
        is_rolling = dig(each, "spec", "strategy", "type") == "RollingUpdate"
        is_rolling |= each["kind"] == "DaemonSet"  # whose pods would not restart at all
        if at and is_rolling and not annotation(each, labels.ADOPTED):
            own = (x for x in pods_in(live) if part_of(x) == part_of(each))
            times = [x["summary"].get("restart") for x in own if not is_terminating(x)]
            if times.count(at) <= 1 and (older := [time for time in times if time != at]):
                yield RestartRequest(each, at, older[0])


async def undo(cluster: Cluster, request: RestartRequest) -> None:
    live = request.deployment
    template = marked(live["spec"]["template"], {}, {labels.KUBECTL_RESTART: request.before})
    await cluster.applier.edit(live, live | {"spec": live["spec"] | {"template": template}})
