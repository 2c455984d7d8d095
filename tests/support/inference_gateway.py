"""A gateway with the inference extension, and what its endpoint pickers would decide.

It follows the extension's source. A gateway reports on a pool only while a route names it, and asks
a ready endpoint of the pool's picker Service where each request goes. A picker knows only the pool
of its `--pool-name`, and chooses among the ready pods that this pool selects. With no picker or no
such pod, the request fails. The pickers' pods really run, but no request streams through them.
"""

import asyncio
import sys

from reconciler.core.objects import dig
from tests.support.late_router import Controller, backends_of, condition_of, late_router, serve
from tests.support.witness import is_ready

_DELAY = 0.2  # seconds from a change to its effect


def inference_gateway(sandbox, namespace):
    return late_router(sandbox, namespace, _DELAY, _DELAY, module=__name__)


class PoolController(Controller):
    watched = (
        *Controller.watched,
        ("inferencepools", "apis/inference.networking.k8s.io/v1"),
        ("pods", "api/v1"),
    )

    def _reconcile(self):
        super()._reconcile()
        for name, pool in self.seen["inferencepools"].items():
            gateways = {
                parent["name"]: parent
                for route in self.accepted.values()
                if ("InferencePool", name) in [(x["kind"], x["name"]) for x in backends_of(route)]
                for parent in self._parents(route)
            }
            picker = pool["spec"]["endpointPickerRef"]["name"]
            lack = () if picker in self.seen["services"] else ("InvalidExtensionRef", picker)
            conditions = [condition_of("Accepted", pool), condition_of("ResolvedRefs", pool, *lack)]
            self._report("inferencepools", pool, gateways.values(), conditions)

    def _exists(self, backend):
        if backend["kind"] == "InferencePool":
            return backend["name"] in self.seen["inferencepools"]
        return super()._exists(backend)

    def _endpoints(self, kind, name, port):
        if kind != "InferencePool":
            return super()._endpoints(kind, name, port)
        if not (picker := dig(self.seen["inferencepools"], name, "spec", "endpointPickerRef")):
            return []
        listed = super()._endpoints("Service", picker["name"], picker["port"]["number"])
        addresses = {each.rpartition(":")[0] for each in listed}
        pods = self.seen["pods"].values()
        choices = [self._choices(x) for x in pods if dig(x, "status", "podIP") in addresses]
        return [each for some in choices for each in some] if all(choices) else []

    def _choices(self, picker):
        arguments = picker["spec"]["containers"][0]["args"]
        name = arguments[arguments.index("--pool-name") + 1]
        if not (spec := dig(self.seen["inferencepools"], name, "spec")):
            return []
        return [
            f"{pod['status']['podIP']}:{port['number']}"
            for pod in filter(is_ready, self.seen["pods"].values())
            if spec["selector"]["matchLabels"].items() <= pod["metadata"].get("labels", {}).items()
            for port in spec["targetPorts"]
        ]


if __name__ == "__main__":
    asyncio.run(serve(PoolController, *sys.argv[1:]))
