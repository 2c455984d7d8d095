"""What a plan says of a service's InferencePool and endpoint picker."""

from collections.abc import Iterator

from reconciler.core.text import counted
from reconciler.plan.values import changed_values
from reconciler.spec.inference_pool import InferencePool
from reconciler.spec.resolved import Service


def picker_pods(service: Service) -> Iterator[str]:
    if service.pool:
        pods = counted(service.pool.picker["spec"].get("replicas", 1), "pod")
        yield f"gives each revision a pool and an endpoint picker of {pods}, apart from the budget"


def pool_changes(old: InferencePool | None, new: InferencePool | None) -> Iterator[str]:
    if old and new:
        for title, was, now in (
            ("pool", old.pool, new.pool),
            ("picker's Service", old.picker_service, new.picker_service),
            ("picker", old.picker, new.picker),
        ):
            yield from (f"{title}: {x.removeprefix('spec.')}" for x in changed_values(was, now))
    elif pool := old or new:
        yield f"{'adds' if new else 'removes'} the InferencePool {pool.names[0]}"
