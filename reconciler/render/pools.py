"""Each revision's copy of a service's InferencePool, and of the endpoint picker that serves it.

A picker serves exactly one pool, so it is copied with the pool. Neither carries a revision's label,
and the picker's pods carry no service's, so they are in no budget and behind none of our Services.
"""

import copy
from collections.abc import Mapping

from reconciler.core import labels
from reconciler.core.names import picker_name, revision_name
from reconciler.core.objects import Manifest, ObjectKey
from reconciler.render.attached import passed_on
from reconciler.render.layout import Layout
from reconciler.render.revision import Revision
from reconciler.routers.common.pools import Pools
from reconciler.routers.common.split import split
from reconciler.spec.inference_pool import (
    InferencePool,
    PoolRef,
    picker_keys,
    pool_arguments,
    pool_key,
)
from reconciler.spec.resolved import Service, server_port

POOL_TEMPLATE = "inference-pool.yaml"


def template_names(service: Service, layout: Layout, revision: str, selector: Manifest) -> Manifest:
    """`selector` is that of the revision's Service."""
    pool = layout.revisions[revision].pool
    assert pool
    name, picker = revision_name(service.name, revision), picker_name(service.name, revision)
    own = {labels.PICKER: picker}
    template = copy.deepcopy(pool.picker_template)
    for words, index, flag in pool_arguments(template):
        words[index] = flag + name
    # Its author's labels stay, since network policies and monitors select by them.
    metadata = template.setdefault("metadata", {})
    metadata["labels"] = metadata.get("labels", {}) | own
    replicas = 0 if revision in layout.idle_pickers else pool.picker["spec"].get("replicas", 1)
    return {
        "pool": pool.pool | {"name": name, "selector": selector},
        "picker": {
            "name": picker,
            "selector": own,
            "replicas": replicas,
            "template": template,
            "service": pool.picker_service,
            "deployment": pool.picker,
        },
    }


def to_copy(pool: Manifest, picker_service: Manifest, picker: Manifest) -> InferencePool:
    """What the copies keep of the three objects: no selector, and no address of the original's."""

    def part(manifest: Manifest, spec: Manifest) -> Manifest:
        marks = {field: passed_on(manifest, field) for field in ("labels", "annotations")}
        kept = {field: value for field, value in spec.items() if field != "selector"}
        return {"metadata": {"name": manifest["metadata"]["name"], **marks}, "spec": kept}

    spec = picker_service["spec"]
    ports = [{k: v for k, v in port.items() if k != "nodePort"} for port in spec["ports"]]
    headless = {"clusterIP": "None"} if spec.get("clusterIP") == "None" else {}
    return InferencePool.model_construct(
        pool=part(pool, pool["spec"]),
        picker_service=part(picker_service, {"ports": ports} | headless),
        picker=part(picker, picker["spec"]),
    )


def read_back(live: list[Manifest], workload: Manifest, revision: str) -> InferencePool | None:
    """From its copies, for a revision whose record was lost."""
    namespace, service = workload["metadata"]["namespace"], workload["metadata"]["labels"]
    keys = (
        pool_key(namespace, revision_name(service[labels.SERVICE], revision)),
        *picker_keys(namespace, picker_name(service[labels.SERVICE], revision)),
    )
    found = [each for key in keys for each in live if ObjectKey.of(each) == key]
    return to_copy(*found) if len(found) == len(keys) else None


def pooled_ports(revision: Revision) -> list[int]:
    """The ports of its Service that its pool stands in for."""
    targets = revision.pool.target_ports if revision.pool else []
    return [
        port.port
        for port in (revision.ports if targets else ())
        if server_port(port.target_port or port.port, revision.template) in targets
    ]


def divided(route: Manifest, service: Service, layout: Layout) -> Manifest:
    """The user's own route, as the layout has it."""
    terms = (layout.named_weights, layout.header_mirror, layout.stable)
    return split(route, service.key, *terms, pools_of(service.pool_ref, layout.revisions))


def pools_of(original: PoolRef | None, revisions: Mapping[str, Revision]) -> Pools:
    ports = {name: pooled_ports(each) for name, each in revisions.items() if each.pool}
    return Pools(original, ports, [name for name in ports if revisions[name].awaits_pool])
