"""Who sets a service's size: Git, our decider, or whatever writes to its `scale` subresource."""

from dataclasses import dataclass

from reconciler.controller.autoscaling.activator_path import is_proxied, next_proxying, paths
from reconciler.controller.autoscaling.decider import ObservedService
from reconciler.controller.autoscaling.scalers import Scalers
from reconciler.controller.service_rollout import is_scaled_by_others
from reconciler.core.objects import Manifest, dig
from reconciler.render.proxying import Proxying
from reconciler.rollout.observed import Observed
from reconciler.rollout.progress import Progress
from reconciler.spec.load_source import PodMetrics
from reconciler.spec.proxy import METRICS_PORT
from reconciler.spec.resolved import Service
from reconciler.spec.scalars import MAX_REPLICAS


@dataclass(frozen=True)
class Sizing:
    chosen: int
    proxying: Proxying | None
    trouble: str = ""


def stored_size(rollout: Manifest | None, service: Service, observed: Observed) -> int:
    """If the ServiceRollout is lost, what runs tells the size."""
    if not service.autoscaling:
        return service.replicas
    size: int | None = dig(rollout, "spec", "replicas")
    if size == 0 and not (service.autoscaling.is_ours or is_scaled_by_others(rollout)):
        return service.autoscaling.initial  # an HPA never wakes what it finds at zero
    if size is None:
        size = observed.wanted if observed.revisions else service.autoscaling.initial
    return min(size, MAX_REPLICAS)


def sizing(
    scalers: Scalers,
    rollout: Manifest | None,
    service: Service,
    progress: Progress,
    observed: Observed,
    live: list[Manifest],
    home: str,
) -> Sizing:
    settings, found, size = (
        service.autoscaling,
        paths(live),
        stored_size(rollout, service, observed),
    )
    if not (settings and settings.is_ours):
        scalers.stop(service.key)
        return Sizing(size, next_proxying(settings, found, wanted=False, home=home))
    seen = ObservedService(
        settings,
        size,
        observed.serving,
        is_proxied(found, progress.weights),
        service.policy.progress_deadline + service.start_allowance,
        metrics_addresses(service, settings.source.pods, live) if settings.source.pods else {},
    )
    decider = scalers.follow(service.key, seen)
    proxying = next_proxying(settings, found, decider.wish.proxy, home)
    return Sizing(decider.wish.size, proxying, decider.trouble)


def metrics_addresses(service: Service, source: PodMetrics, live: list[Manifest]) -> dict[str, str]:
    otherwise = source.port
    if service.proxy and source.port == METRICS_PORT:  # for the pods from before the proxy
        servers = {each.port: each.server for each in service.proxy.listeners}
        first = service.ports[0].target_port or service.ports[0].port
        otherwise = servers.get(first, first) if isinstance(first, int) else first
    found = {}
    for pod in live:
        if pod["kind"] == "Pod" and "deletionTimestamp" not in pod["metadata"]:
            summary = pod["summary"]
            port = summary["ports"].get(source.port) or summary["ports"].get(otherwise, otherwise)
            if summary["counts"] and summary["ready"] and summary["address"]:
                host = (
                    f"[{summary['address']}]" if ":" in summary["address"] else summary["address"]
                )
                found[pod["metadata"]["name"]] = f"http://{host}:{port}"
    return found
