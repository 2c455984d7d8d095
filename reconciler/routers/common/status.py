"""Has a stored route taken effect?

Its router reads what is particular to it. `spec.parentRefs` and `status.parents` are read here,
for any kind, since other APIs have taken them over from Gateway API.
"""

from reconciler.core.objects import Manifest, ObjectKey, dig, mappings
from reconciler.routers import router_for_object
from reconciler.spec.policy import Policy

_ENDPOINTS_SECONDS = 1.0
_LEAST_ROUTER_SECONDS = 2.0
_SLOW_ROUTER_SECONDS = 30.0
# These run in the cluster, and follow a change about as soon as they have accepted it.
_QUICK_CONTROLLERS = (
    "traefik.io",
    "gateway.envoyproxy.io",
    "istio.io",
    "linkerd.io",
    "io.cilium",
    "gateway.nginx.org",
    "konghq.com",
    "projectcontour.io",
    "kgateway.dev",
)


def router_delay(live: Manifest, policy: Policy) -> float:
    """How long after the cluster a route's or a Service's load balancer learns of a change.

    A cloud's controller accepts a route before it has called the cloud, so any that is not known
    to be quick is given time.
    """
    if policy.router_delay is not None:
        return policy.router_delay
    names = (each.get("controllerName", "") for each in dig(live, "status", "parents", default=[]))
    is_slow = any(name.partition("/")[0] not in _QUICK_CONTROLLERS for name in names)
    is_slow |= router_for_object(live).is_slow
    is_balanced = live["kind"] == "Service" and dig(live, "status", "loadBalancer", "ingress")
    return _SLOW_ROUTER_SECONDS if is_slow or is_balanced else 0


def settling_time(live: Manifest, policy: Policy) -> float:
    """How long a change to the object is given to spread, beyond what confirms that it has."""
    delay = router_delay(live, policy)
    if live["kind"] == "Service":
        return max(delay, _ENDPOINTS_SECONDS)
    if router_for_object(live).status(live).is_reliable:
        return delay
    return max(delay, policy.drain, _LEAST_ROUTER_SECONDS)


def unconfirmed(live: Manifest) -> str:
    """Why the object's controller has not confirmed it. Empty if it has, or if it never says."""
    return router_for_object(live).status(live).pending


def unresolved(live: Manifest, backend: str) -> str:
    """The gateway's complaint about one backend. It answers that backend's share with errors."""
    for entry in dig(live, "status", "parents", default=[]):
        for each in entry.get("conditions", []):
            is_current = each.get("observedGeneration") == live["metadata"].get("generation")
            failing = (each["type"], each["status"]) == ("ResolvedRefs", "False")
            if is_current and failing and backend in each.get("message", ""):
                return f"{ObjectKey.of(live)}: {each['message']}"
    return ""


def parents(route: Manifest) -> list[ObjectKey]:
    return [
        ObjectKey(
            "gateway.networking.k8s.io",
            each.get("kind", "Gateway"),
            each.get("namespace") or route["metadata"]["namespace"],
            each["name"],
        )
        for each in mappings(dig(route, "spec", "parentRefs"))
    ]
