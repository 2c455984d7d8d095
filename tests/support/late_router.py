"""A Gateway API controller that follows late, as a cloud load balancer does.

It confirms a route at once, and only later acts on it. It serves the HTTPRoutes of one namespace,
over HTTP/1.1, and runs as a process in the sandbox's private network.
"""

import asyncio
import os
import random
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import aiohttp
from aiohttp import web

from reconciler.core.objects import dig
from reconciler.sandbox.api import ApiError
from reconciler.sandbox.folder import SandboxFolder
from reconciler.sandbox.processes import clean_environment
from tests.support.waiting import eventually

CONTROLLER = "example.com/late-router"
MOST_WEIGHT = 999

_VERSION = "gateway.networking.k8s.io/v1"
_CLASSES = f"/apis/{_VERSION}/gatewayclasses"
_GATEWAYS = f"/apis/{_VERSION}/namespaces/default/gateways"
_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}


class LateRouter(NamedTuple):
    url: str  # on the host's loopback
    gateway: dict  # for a Service's `routes`, or a route's `parentRefs`


@contextmanager
def late_router(sandbox, namespace, weight_delay=8, endpoint_delay=18, module=__name__):
    """Serves `namespace`, which need not exist yet. The delays are in seconds.

    `module` is the one to run, which may `serve` a subclass of the Controller.
    """
    api, name = sandbox.api, _gateway_name(namespace)
    listener = {"name": "http", "port": 80, "protocol": "HTTP"}
    listener["allowedRoutes"] = {"namespaces": {"from": "All"}}
    for path, kind, spec in (
        (_CLASSES, "GatewayClass", {"controllerName": CONTROLLER}),
        (_GATEWAYS, "Gateway", {"gatewayClassName": name, "listeners": [listener]}),
    ):
        header = {"apiVersion": _VERSION, "kind": kind, "metadata": {"name": name}}
        api.create(path, header | {"spec": spec})

    # A listener stays in the network where it was made, so the host can call this one.
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        folder = sandbox.kubeconfig.parent
        arguments = [folder, namespace, server.fileno(), weight_delay, endpoint_delay]
        process = subprocess.Popen(
            sandbox.inside([sys.executable, "-m", module, *arguments]),
            cwd=Path(__file__).parents[2],
            env=clean_environment(),
            pass_fds=[server.fileno()],
        )

    def is_programmed():
        conditions = dig(api.get(f"{_GATEWAYS}/{name}"), "status", "conditions", default=[])
        return any(each["reason"] == "Programmed" for each in conditions)

    try:
        eventually(lambda: is_programmed() or process.poll() is not None)
        assert process.poll() is None, "the late router did not start"
        yield LateRouter(url, {"name": name, "namespace": "default"})
        assert process.poll() is None, "the late router crashed"
    finally:
        process.kill()
        process.wait()
        api.delete(f"{_GATEWAYS}/{name}")
        api.delete(f"{_CLASSES}/{name}")


def _gateway_name(namespace):
    return f"late-{namespace}"


def condition_of(kind, subject, reason="", message=""):
    """True, unless there is a reason against it."""
    return {
        "type": kind,
        "status": str(not reason),
        "reason": reason or kind,
        "message": message,
        "observedGeneration": subject["metadata"]["generation"],
        "lastTransitionTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


def backends_of(route):
    return [each for rule in route["spec"]["rules"] for each in rule.get("backendRefs", [])]


def _identity(backend):
    return backend["kind"], backend["name"], backend.get("port")


def _is_too_heavy(route):
    return any(each["weight"] > MOST_WEIGHT for each in backends_of(route))


class Controller:
    """Confirms what it sees at once, and hands it to the proxy after a delay."""

    watched = (
        ("httproutes", f"apis/{_VERSION}"),
        ("services", "api/v1"),
        ("endpointslices", "apis/discovery.k8s.io/v1"),
    )

    def __init__(self, api, namespace, proxy, weight_delay, endpoint_delay):
        self.api, self.namespace, self.proxy = api, namespace, proxy
        self.weight_delay, self.endpoint_delay = weight_delay, endpoint_delay
        self.seen = {plural: {} for plural, _ in self.watched}
        self.accepted = {}  # the last acceptable version of each route
        self.loop, self.lock = asyncio.get_running_loop(), threading.Lock()

    def start(self):
        for plural, _ in self.watched:
            threading.Thread(target=self._watch, args=(plural,), daemon=True).start()
        for collection, kinds in (_CLASSES, ["Accepted"]), (_GATEWAYS, ["Accepted", "Programmed"]):
            path = f"{collection}/{_gateway_name(self.namespace)}"
            conditions = [condition_of(kind, self.api.get(path)) for kind in kinds]
            self.api.patch(f"{path}/status", {"status": {"conditions": conditions}})

    def _path(self, plural):
        return f"/{dict(self.watched)[plural]}/namespaces/{self.namespace}/{plural}"

    def _watch(self, plural):
        try:
            for event in self.api.watch(f"{self._path(plural)}?timeoutSeconds=3600"):
                with self.lock:
                    name = event["object"]["metadata"]["name"]
                    self.seen[plural][name] = event["object"]
                    if event["type"] == "DELETED":
                        del self.seen[plural][name]
                    self._reconcile()
        except Exception:
            traceback.print_exc()
        os._exit(1)  # a router that silently stopped following would mislead the test

    def _reconcile(self):
        routes = {name: x for name, x in self.seen["httproutes"].items() if self._parents(x)}
        self.accepted = {name: x for name, x in self.accepted.items() if name in routes} | {
            name: x for name, x in routes.items() if not _is_too_heavy(x)
        }
        accepted = list(self.accepted.values())
        named = {_identity(each) for route in accepted for each in backends_of(route)}
        self._later(self.weight_delay, "routes", accepted)
        self._later(self.endpoint_delay, "endpoints", {x: self._endpoints(*x) for x in named})
        for route in routes.values():
            self._confirm(route)

    def _later(self, delay, *change):
        self.loop.call_soon_threadsafe(self.loop.call_later, delay, setattr, self.proxy, *change)

    def _parents(self, route):
        ours = ("default", _gateway_name(self.namespace))
        parents = route["spec"].get("parentRefs", [])
        return [each for each in parents if (each.get("namespace"), each["name"]) == ours]

    def _exists(self, backend):
        return backend["name"] in self.seen["services"]

    def _endpoints(self, _kind, service, number):
        ports = dig(self.seen["services"], service, "spec", "ports", default=[])
        names = [each.get("name", "") for each in ports if each["port"] == number]
        return [
            f"{endpoint['addresses'][0]}:{port['port']}"
            for each in self.seen["endpointslices"].values()
            if dig(each, "metadata", "labels", "kubernetes.io/service-name") == service
            for port in each.get("ports") or []
            if port.get("name", "") in names
            for endpoint in each.get("endpoints") or []
            if dig(endpoint, "conditions", "ready") is not False
        ]

    def _confirm(self, route):
        refusal = ("UnsupportedValue", f"a weight is above {MOST_WEIGHT}")
        missing = sorted({each["name"] for each in backends_of(route) if not self._exists(each)})
        complaint = ("BackendNotFound", f"no Service {', '.join(missing)}")
        conditions = [
            condition_of("Accepted", route, *(refusal if _is_too_heavy(route) else ())),
            condition_of("ResolvedRefs", route, *(complaint if missing else ())),
        ]
        self._report("httproutes", route, self._parents(route), conditions)

    def _report(self, plural, subject, gateways, conditions):
        before = dig(subject, "status", "parents", default=[])
        parents = [each for each in before if each["controllerName"] != CONTROLLER] + [
            {"parentRef": each, "controllerName": CONTROLLER, "conditions": conditions}
            for each in gateways
        ]
        if _substance(parents) == _substance(before):
            return
        metadata = {"resourceVersion": subject["metadata"]["resourceVersion"]}
        path = f"{self._path(plural)}/{subject['metadata']['name']}/status"
        try:
            self.api.patch(path, {"metadata": metadata, "status": {"parents": parents}})
        except ApiError as error:
            if error.status not in (404, 409):  # the watch brings the newer version
                raise


def _substance(parents):
    return [
        (parent["parentRef"], condition | {"lastTransitionTime": None})
        for parent in parents
        if parent["controllerName"] == CONTROLLER
        for condition in parent["conditions"]
    ]


class Proxy:
    """Forwards each request on a connection of its own, and never retries."""

    def __init__(self, session):
        self.session, self.routes, self.endpoints = session, [], {}
        self.random = random.Random(0)

    def _rule_for(self, request):
        """Matches by host, path prefix and exact headers. The most specific match wins."""
        found = [
            ((len(path), len(headers)), rule)
            for route in self.routes
            if any(fnmatch(request.url.host, x) for x in route["spec"].get("hostnames", ["*"]))
            for rule in route["spec"]["rules"]
            for match in rule["matches"]
            for path, headers in [(match["path"]["value"], match.get("headers", []))]
            if f"{request.path}/".startswith(f"{path.rstrip('/')}/")
            if all(request.headers.get(each["name"]) == each["value"] for each in headers)
        ]
        return max(found, key=lambda each: each[0])[1] if found else None

    async def handle(self, request):
        if not (rule := self._rule_for(request)):
            return web.Response(status=404, text="no route")
        if not (backends := [each for each in rule.get("backendRefs", []) if each["weight"]]):
            return web.Response(status=503, text="no backend")
        [backend] = self.random.choices(backends, [each["weight"] for each in backends])
        if not (endpoints := self.endpoints.get(_identity(backend))):
            return web.Response(status=503, text="no endpoints")
        return await self._forward(request, self.random.choice(endpoints))

    async def _forward(self, request, endpoint):
        reply = web.StreamResponse()
        try:
            async with self.session.request(
                request.method,
                f"http://{endpoint}{request.raw_path}",
                headers=_end_to_end(request.headers),
                data=await request.read() or None,
                allow_redirects=False,
            ) as answer:
                reply.set_status(answer.status)
                reply.headers.extend(_end_to_end(answer.headers))
                await reply.prepare(request)
                async for chunk in answer.content.iter_any():
                    await reply.write(chunk)
        except (aiohttp.ClientError, OSError):
            if not reply.prepared:
                return web.Response(status=502, text="bad gateway")
            if request.transport:
                request.transport.close()  # so that the caller sees that it was cut
        return reply


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]


async def serve(controller, folder, namespace, listener, *delays):
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(sock_connect=2),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    )
    proxy = Proxy(session)
    runner = web.ServerRunner(web.Server(proxy.handle))
    await runner.setup()
    await web.SockSite(runner, socket.socket(fileno=int(listener))).start()
    controller(
        SandboxFolder(Path(folder)).api("admin"), namespace, proxy, *map(float, delays)
    ).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(Controller, *sys.argv[1:]))
