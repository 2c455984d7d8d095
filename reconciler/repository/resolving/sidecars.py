"""What the proxy and the warm-up both need: a free port in the pod, and sound resources.

The choice of a port is part of a revision's hash. It must not change.
"""

from collections.abc import Iterator

from reconciler.core.objects import Manifest, dig
from reconciler.spec.pod_template import check_pod_template
from reconciler.spec.resolved import containers
from reconciler.spec.schema import Location

# Above the ports of Istio and Linkerd, and below those that Linux gives to outgoing connections.
_FIRST, _SPAN = 20000, 10000
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def checked_resources(
    resources: Manifest | None, field: str
) -> tuple[Manifest | None, list[tuple[Location, str]]]:
    if not resources:
        return None, []
    container = {"name": "sidecar", "image": "sidecar", "resources": resources}
    pod, faults = check_pod_template({"spec": {"containers": [container]}})
    if faults:
        return None, [((field, *at[3:]), text) for at, text in faults]
    return pod["spec"]["containers"][0].get("resources"), []


def ports_in_use(template: Manifest) -> Iterator[int]:
    for container in containers(template):
        yield from (port["containerPort"] for port in container.get("ports", []))
        for probe in PROBES:
            ports = (dig(container, probe, x, "port") for x in ("httpGet", "tcpSocket", "grpc"))
            yield from (port for port in ports if isinstance(port, int))


def port_beside(server: int, taken: set[int]) -> int:
    return take_port(_FIRST + server % _SPAN, taken)


def take_port(wanted: int, taken: set[int]) -> int:
    while wanted in taken:
        wanted += 1
    taken.add(wanted)
    return wanted
