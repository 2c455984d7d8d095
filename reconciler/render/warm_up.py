"""Puts the sidecar into a pod that sends its warm-up, and keeps it unready until that is done.

It runs in the pod, so every new pod is warmed, whoever made it and whether the controller is up or
not. The requests are put together here and reach `warm_up.sh` in base64, so neither the shell nor
Kubernetes' `$(NAME)` ever reads the user's text.
"""

import base64
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from reconciler.core.objects import Manifest
from reconciler.render.sidecar import IMAGE, default_resources, restricted
from reconciler.spec.analysis import SecretKeyRef
from reconciler.spec.start_time import WARM_UP, WARM_UP_SECONDS, warm_up_allowance
from reconciler.spec.warm_up import WarmUp, WarmUpRequest


def add_warm_up(spec: Manifest, warm_up: WarmUp) -> None:
    spec["initContainers"] = [*spec.get("initContainers", []), _container(warm_up, spec)]


def without_warm_up(spec: Manifest) -> Manifest:
    return with_warm_up_of({}, spec)


def with_warm_up_of(source: Manifest, spec: Manifest) -> Manifest:
    """For a pod that runs the containers of `source`, which its requests were written for."""
    rest = {field: value for field, value in spec.items() if field != "initContainers"}
    kept = [each for each in spec.get("initContainers", []) if not warm_up_allowance(each)]
    kept += filter(warm_up_allowance, source.get("initContainers", []))
    return rest | ({"initContainers": kept} if kept else {})


def _container(warm_up: WarmUp, spec: Manifest) -> Manifest:
    ports = sorted({str(each.port) for each in warm_up.requests})
    variables: list[Manifest] = [
        {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "SERVER_PORTS", "value": " ".join(ports)},
        {"name": "READY_PORT", "value": str(warm_up.ready_port)},
        {"name": WARM_UP_SECONDS, "value": str(warm_up.seconds)},
    ]
    functions, sends = [], []
    for number, request in enumerate(warm_up.requests, 1):
        prints = []
        for index, part in enumerate(_parts(request), 1):
            name = f"REQUEST_{number}_{index}"
            if isinstance(part, str):
                variables.append({"name": name, "value": base64.b64encode(part.encode()).decode()})
                prints.append(f'decoded "${name}";')
            else:
                variables.append({"name": name, "valueFrom": {"secretKeyRef": part.model_dump()}})
                prints.append(f'one_line "${name}";')
        functions.append(f"request_{number}() {{ {' '.join(prints)} }}")
        sends.append(f"send {number} {request.port} {request.seconds} {request.count}")
    script = [
        _script(),
        *functions,
        f"send_all() {{ {' && '.join(sends)}; }}",
        # A shell takes a signal at once only while it waits.
        "trap 'exit 0' TERM USR1; main & wait",
    ]
    return {
        "name": WARM_UP,
        "image": warm_up.image or IMAGE,
        "restartPolicy": "Always",
        "command": ["sh", "-c", "\n".join(script) + "\n"],
        "env": variables,
        "resources": warm_up.resources or default_resources(spec),
        # Not tcpSocket, which a mesh's proxy may answer in its place.
        "readinessProbe": {
            "httpGet": {"port": warm_up.ready_port, "path": "/warm"},
            "periodSeconds": 1,
            "timeoutSeconds": 10,
            "failureThreshold": 1,
        },
        "securityContext": restricted(),
    }


def _parts(request: WarmUpRequest) -> Iterator[str | SecretKeyRef]:
    """The request as it is sent, with the Secrets' values left to the kubelet."""
    headers = {"Host": f"localhost:{request.port}", "User-Agent": WARM_UP, "Connection": "close"}
    if request.method not in ("GET", "HEAD"):
        headers["Content-Length"] = str(len(request.body.encode()))
    if _is_json(request.body):
        headers["Content-Type"] = "application/json"
    given = {name.lower() for name in request.header_names}
    headers = {k: v for k, v in headers.items() if k.lower() not in given} | request.headers
    lines = (f"\r\n{name}: {value}" for name, value in sorted(headers.items()))
    yield f"{request.method} {request.path} HTTP/1.1{''.join(lines)}"
    for each in request.secret_headers:
        yield from (f"\r\n{each.name}: {each.prefix}", each.secret_key_ref)
    yield f"\r\n\r\n{request.body}"


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


@cache
def _script() -> str:
    lines = Path(__file__).with_name("warm_up.sh").read_text(encoding="utf-8").splitlines()
    return "\n".join(line for line in lines if line and not line.startswith("#"))
