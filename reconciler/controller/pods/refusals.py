"""Why a StatefulSet or a DaemonSet cannot make its pods, as under a quota. Only Events say so."""

from contextlib import suppress

from reconciler.controller.informers.cluster import Cluster
from reconciler.core.text import one_line
from reconciler.kube.errors import Refused


async def creation_refusal(cluster: Cluster, namespace: str, field: str, value: str) -> str:
    """Of the workload with that `uid` or `name`."""
    with suppress(Refused):
        events = await cluster.api.events_about(namespace, field, value)
        tries = (x for x in events if x.get("reason") in ("FailedCreate", "SuccessfulCreate"))
        last = max(tries, key=lambda x: (x.get("lastTimestamp") or "", x["type"]), default=None)
        if last and last["reason"] == "FailedCreate":
            return one_line(f"FailedCreate: {last.get('message', '')}", 400)
    return ""
