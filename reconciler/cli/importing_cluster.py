"""What `import` reads of a cluster. It asks for no Secret, and writes nothing."""

import asyncio
from contextlib import suppress

from reconciler.cli.options import KubeOptions
from reconciler.cli.output import complain
from reconciler.compat.krane import documents as krane
from reconciler.controller.informers.policy_kinds import custom_versions, policy_kinds
from reconciler.core.errors import BadInput, Unreachable
from reconciler.core.objects import Manifest, ObjectKey, dig, mappings
from reconciler.importing import inventory as kinds
from reconciler.importing.fields import SourceObject
from reconciler.importing.inventory import Kind, source_of
from reconciler.kube.client import Api, Resource, connect
from reconciler.kube.errors import Refused, Unavailable
from reconciler.render.attached import targets
from reconciler.spec import analysis
from reconciler.spec.revision import config_references
from reconciler.workloads import READABLE, templates_of

_LISTED = (
    kinds.CANARY,
    kinds.ROLLOUT,
    kinds.DEPLOYMENT,
    kinds.REPLICA_SET,
    kinds.SERVICE,
    kinds.HTTP_ROUTE,
    kinds.GRPC_ROUTE,
    kinds.VIRTUAL_SERVICE,
    kinds.DESTINATION_RULE,
    kinds.INGRESS,
    kinds.HPA,
    kinds.SCALED_OBJECT,
    ("serving.knative.dev", "Service"),
    (krane.GROUP, krane.KIND),
)


def from_cluster(kube: KubeOptions, namespace: str) -> list[SourceObject]:
    async def read() -> list[Manifest]:
        async with connect(kube.kubeconfig, kube.context) as api:
            return await _objects(api, namespace)

    try:
        return [source_of(each, namespace) for each in asyncio.run(read())]
    except Refused as error:
        failure = Unreachable if error.status in (401, 403) else BadInput
        raise failure(f"cannot read the namespace {namespace}: {error}") from None


async def _objects(api: Api, namespace: str) -> list[Manifest]:
    served: dict[Kind, Resource] = {(x.group, x.kind): x for x in await api.served_kinds()}
    found = []
    for kind in filter(served.__contains__, _LISTED):
        found += await api.list(served[kind], namespace)
    for kind in filter(served.__contains__, kinds.REFERENCED):
        try:
            found += await api.list(served[kind], namespace)
        except Refused as error:
            complain(f"No {kind[1]} is imported: {error}")
    asked = set()
    for manifest in found:  # which grows, as a template may name others
        for key in _named_by(manifest, namespace):
            if key not in asked and key[:2] in served:
                asked.add(key)
                found += filter(None, [await api.get(served[key[:2]], key.namespace, key.name)])
    for kind in filter(served.__contains__, kinds.BYSTANDERS):
        with suppress(Refused):
            found += await api.list(served[kind], namespace)
    return found + await _policies(api, namespace, served)


async def _policies(api: Api, namespace: str, served: dict[Kind, Resource]) -> list[Manifest]:
    """A kind that may not be read is left to the controller, which adopts nothing without it."""
    wanted: set[Kind] = set()
    for version in await custom_versions(api):
        with suppress(Refused, Unavailable):
            wanted |= {(x.group, x.kind) for x in policy_kinds(version, await api.schemas(version))}
    found: list[Manifest] = []
    for kind in sorted(
        wanted.intersection(served).difference(_LISTED, kinds.REFERENCED, kinds.BYSTANDERS)
    ):
        with suppress(Refused):
            found += filter(targets, await api.list(served[kind], namespace))
    return found


def _named_by(manifest: Manifest, namespace: str) -> list[ObjectKey]:
    spec = manifest.get("spec")
    keys = _templates_in(spec, namespace)
    pods = templates_of(manifest) if manifest["kind"] in READABLE else [dig(spec, "template")]
    if manifest["kind"] != "ReplicaSet" and all(dig(x, "spec", "containers") for x in pods):
        for reference, _, _ in config_references(*pods):
            kind, _, name = reference.partition("/")
            keys += [ObjectKey(*kinds.CONFIG_MAP, namespace, name)] * (kind == "ConfigMap")
    return keys


def _templates_in(value: object, namespace: str) -> list[ObjectKey]:
    if not isinstance(value, dict):
        return [key for item in mappings(value) for key in _templates_in(item, namespace)]
    keys = [key for item in value.values() for key in _templates_in(item, namespace)]
    if name := value.get("templateName"):
        shared = ObjectKey(analysis.GROUP, analysis.CLUSTER_KIND, "", str(name))
        own = shared._replace(kind=analysis.KIND, namespace=namespace)
        keys.append(shared if value.get("clusterScope") else own)
    if name := dig(value, "templateRef", "name"):
        where = dig(value, "templateRef", "namespace") or namespace
        keys.append(ObjectKey(*kinds.METRIC_TEMPLATE, where, str(name)))
    return keys
