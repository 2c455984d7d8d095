"""Gives an order through the ServiceRollout, for when Git cannot be pushed to."""

from contextlib import suppress
from pathlib import Path

from reconciler.commands.commands import applies, nothing_to
from reconciler.controller import service_rollout
from reconciler.core import labels
from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import ObjectKey, ServiceKey, dig
from reconciler.core.ownership import is_applied, service_of
from reconciler.kube.client import Api, connect
from reconciler.kube.diff import patch_between
from reconciler.kube.errors import Conflict, Refused
from reconciler.spec.controls import Order
from reconciler.status.objects import WORKLOAD_KINDS, plain_advice

_ATTEMPTS = 20


async def order_now(
    key: ServiceKey, order: Order, kubeconfig: Path | None, context: str | None
) -> None:
    async with connect(kubeconfig, context) as api:
        for _ in range(_ATTEMPTS):
            try:
                resource = await api.resource(labels.API_VERSION, service_rollout.KIND)
                live = await api.get(resource, *key)
                if not (live and (state := service_rollout.read_state(live))):
                    raise BadInput(await _why_missing(api, key))
                status, last = state.journal[-1], service_rollout.read_order(live)
                unhandled = last and last.identity != state.progress.handled.get("cluster")
                pending = last.action if last and unhandled else None
                if not applies(order.action, status, pending, urgent=order.urgent):
                    raise nothing_to(order.action, key, status)
                given = order.model_copy(update={"revision": status.revision})
                annotations = dig(live, "metadata", "annotations", default={}) | {
                    labels.ORDER: given.model_dump_json(exclude_defaults=True)
                }
                edited = live | {"metadata": live["metadata"] | {"annotations": annotations}}
                await api.patch(resource, live, patch_between(live, edited))
                return
            except Conflict:
                continue
            except Refused as error:
                raise Unreachable(str(error)) from None
    raise Unreachable(f"{key} kept changing; try again")


async def _why_missing(api: Api, key: ServiceKey) -> str:
    for kind in WORKLOAD_KINDS:
        with suppress(Refused):
            live = await api.get(await api.resource("apps/v1", kind), *key)
            if live and is_applied(live) and not service_of(live):
                return plain_advice(ObjectKey.of(live))
    return f"this cluster has no service {key}"
