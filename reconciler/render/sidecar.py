"""Puts the proxy into a pod, and makes the other containers wait for it before they stop."""

import math

from reconciler.core.objects import Manifest, dig
from reconciler.render import haproxy
from reconciler.spec.policy import Policy
from reconciler.spec.proxy import CONTAINER, METRICS_PORT, Proxy, pre_stop_sleep

IMAGE = "docker.io/library/haproxy:3.2.26-alpine"
DEFAULT_GRACE_SECONDS = 30

_HAPROXY_USER = 99  # a number, since the kubelet cannot tell that a name is not root
_REQUESTS = {"cpu": "50m", "memory": "32Mi"}
_LIMITS = {"cpu": "1", "memory": "512Mi"}
_HOLDS = "HOLDS_SECONDS"  # what was added to the pod's grace period


def add_proxy(spec: Manifest, proxy: Proxy, policy: Policy) -> None:
    sleeps = [pre_stop_sleep(container) for container in spec["containers"]]
    drain = max(math.ceil(policy.lingers_for), *(seconds or 0 for seconds in sleeps))
    longest = drain + math.ceil(policy.drain_timeout)
    grace = spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS)
    sidecar = _container(proxy, drain, longest, proxy.resources or default_resources(spec))
    for container, seconds in zip(spec["containers"], sleeps, strict=True):
        if seconds is not None:
            wait = {"httpGet": {"port": proxy.metrics_port, "path": haproxy.HOOK_PATH}}
            container.setdefault("lifecycle", {})["preStop"] = wait
        # Or a container that hangs would get the whole of `drainTimeout` before its restart.
        for probe in filter(None, map(container.get, ("livenessProbe", "startupProbe"))):
            probe.setdefault("terminationGracePeriodSeconds", max(grace + drain, 1))
    spec["initContainers"] = [*spec.get("initContainers", []), sidecar]
    spec["terminationGracePeriodSeconds"] = grace + longest


def without_proxy(spec: Manifest) -> Manifest:
    """The hooks that wait for it stay."""
    if not (sidecar := _sidecar_of(spec)):
        return spec
    held = next(int(each["value"]) for each in sidecar["env"] if each["name"] == _HOLDS)
    rest = {field: value for field, value in spec.items() if field != "initContainers"}
    if others := [each for each in spec["initContainers"] if each is not sidecar]:
        rest["initContainers"] = others
    grace = spec.get("terminationGracePeriodSeconds", 0)
    return rest | {"terminationGracePeriodSeconds": max(grace - held, 0)}


def with_proxy_of(source: Manifest, spec: Manifest) -> Manifest:
    """For a pod that runs the containers of `source`, whose hooks and ports need its proxy."""
    spec = without_proxy(spec)
    if not (sidecar := _sidecar_of(source)):
        return spec
    return spec | {
        "initContainers": [*spec.get("initContainers", []), sidecar],
        "terminationGracePeriodSeconds": source.get("terminationGracePeriodSeconds"),
    }


def _sidecar_of(spec: Manifest) -> Manifest | None:
    """A service without `proxy` may have a container of that name."""
    named = (each for each in spec.get("initContainers", []) if each["name"] == CONTAINER)
    return next((x for x in named if any(v["name"] == _HOLDS for v in x.get("env", []))), None)


def default_resources(spec: Manifest) -> Manifest:
    """A quota may demand a limit of every container, and then the others have one."""
    limits = {
        name: amount
        for name, amount in _LIMITS.items()
        if all(dig(each, "resources", "limits", name) for each in spec["containers"])
    }
    return {"requests": dict(_REQUESTS)} | ({"limits": limits} if limits else {})


def _container(proxy: Proxy, drain: int, longest: int, resources: Manifest) -> Manifest:
    return {
        "name": CONTAINER,
        "image": proxy.image or IMAGE,
        "restartPolicy": "Always",
        "command": haproxy.start_command(proxy, longest),
        "env": [
            # Not loopback: a server may listen on this address alone, or trust loopback callers.
            {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "POD_IPS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIPs"}}},
            {"name": _HOLDS, "value": str(longest)},
        ],
        "ports": [
            *({"containerPort": each.port} for each in proxy.listeners),
            {"name": METRICS_PORT, "containerPort": proxy.metrics_port},
        ],
        "resources": resources,
        # No readiness probe: it is ready while it runs, and a probe could only delay a cold start.
        "startupProbe": {
            "exec": {"command": haproxy.probe_command(proxy)},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": 30,
            "terminationGracePeriodSeconds": 1,
        },
        "lifecycle": {"preStop": {"exec": {"command": haproxy.drain_command(proxy, drain)}}},
        "securityContext": restricted(),
    }


def restricted() -> Manifest:
    """A security context that the restricted Pod Security level accepts."""
    return {
        "runAsNonRoot": True,
        "runAsUser": _HAPROXY_USER,
        "runAsGroup": _HAPROXY_USER,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
