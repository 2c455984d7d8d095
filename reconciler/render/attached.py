"""What is attached to a service's Service, as it is attached to the Service of each revision."""

import re
from collections.abc import Iterable, Iterator, Mapping

from reconciler.core import labels
from reconciler.core.names import config_copy_name, picker_name, revision_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig
from reconciler.core.ownership import role_of
from reconciler.render.revision import selector, staying
from reconciler.routers.istio import istio_service
from reconciler.spec.inference_pool import POOL_GROUP, POOL_KIND, names_a_pool, pool_key
from reconciler.spec.resolved import Service

DESTINATION_RULE = ("networking.istio.io", "DestinationRule")
REFERENCES = ("targetRef", "targetRefs", "targetReference", "targetReferences")
TARGET_FIELDS = (*REFERENCES, "target", "targets")  # the last two mean other things as well

BYPASSED = (
    "guards the Service {}, which requests through the pool do not pass; "
    "attach one of its kind to the InferencePool {} too"
)

_POOL_REF = "poolRef"  # of the inference extension's own kinds
_CANARY = ("flagger.app", "Canary")  # it rolls its target out, and is no policy

# By these, another tool would take a copy for its own, and prune it.
_TRACKING = (
    r"reconciler\.dev/",
    r"app\.kubernetes\.io/(instance|managed-by)$",
    r"([^/]*\.)?(argoproj\.io|fluxcd\.io|helm\.sh|k14s\.io|cattle\.io|pulumi\.com)/",
    r"(kubectl|applyset|config)\.(kubernetes|k8s)\.io/",
    r"(configmanagement|configsync)\.gke\.io/",
)
# These claim a name or an address, have pods scraped, or are a controller's report on one Service.
_OF_ONE_SERVICE = (
    r"external-dns\.",
    r"service\.(alpha\.|beta\.)?(kubernetes|openshift)\.io/(?!topology-)",
    r"cloud\.google\.com/neg$",
    r"([^/]*\.)?(metallb\.io|metallb\.universe\.tf|kube-vip\.io|tailscale\.com)/",
    r"lbipam\.cilium\.io/|io\.cilium/lb-ipam",
    r"consul\.hashicorp\.com/service-|getambassador\.io/config$",
    r"prometheus\.io/|ad\.datadoghq\.com/",
    r".*[-./]status$",
)
_STAYS = re.compile("|".join((*_TRACKING, *_OF_ONE_SERVICE)))


def is_copy(manifest: Manifest) -> bool:
    return bool(dig(manifest, "metadata", "annotations", labels.COPY_OF))


def targets(manifest: Manifest) -> set[ServiceKey]:
    """The Services and the pools of its own namespace that the object is attached to."""
    spec, key = manifest.get("spec"), ObjectKey.of(manifest)
    if not isinstance(spec, dict) or key[:2] == _CANARY or is_copy(manifest):
        return set()
    if key[:2] == DESTINATION_RULE:
        names = [istio_service(str(spec.get("host", "")), key.namespace)]
    else:
        names = [name for _, _, name in _references(spec, key.namespace)]
    return {ServiceKey(key.namespace, name) for name in names if name}


def pool_target(namespace: str, name: str) -> ServiceKey:
    """Among `targets`, where it must not be taken for a Service of that name."""
    return ServiceKey(namespace, f"{POOL_KIND}/{name}")


def attachments(service: Service) -> list[ServiceKey]:
    """The `targets` whose policies its revisions get copies of."""
    if not (ref := service.pool_ref):
        return [service.key]
    picker = ServiceKey(service.namespace, ref.picker)
    return [service.key, pool_target(service.namespace, ref.name), picker]


def attached_to(service: Service, found: Mapping[ServiceKey, list[Manifest]]) -> list[Manifest]:
    """`found` is of `by_target`."""
    each_once = {ObjectKey.of(x): x for key in attachments(service) for x in found.get(key, ())}
    return list(each_once.values())


def bypassed(service: Service, policies: Iterable[Manifest]) -> ObjectKey | None:
    """A policy of its Service that has none of its kind on its pool."""
    if not service.pool_ref:
        return None
    found = by_target(x for x in policies if x["kind"].endswith(("Policy", "Authentication")))
    pool = pool_target(service.namespace, service.pool_ref.name)
    kinds = {ObjectKey.of(each)[:2] for each in found.get(pool, ())}
    own = map(ObjectKey.of, found.get(service.key, ()))
    return min((key for key in own if key[:2] not in kinds), default=None)


def by_target(manifests: Iterable[Manifest]) -> dict[ServiceKey, list[Manifest]]:
    found: dict[ServiceKey, list[Manifest]] = {}
    for manifest in manifests:
        for target in targets(manifest):
            found.setdefault(target, []).append(manifest)
    return found


def copies(
    service: Service, originals: Iterable[Manifest], made: list[Manifest]
) -> Iterator[tuple[Manifest, Manifest]]:
    """Each original, with its copy for each revision's Service among `made`."""
    revisions = [revision for each in made if (revision := revision_served_by(each))]
    # Of two policies that conflict the older wins, so their copies are made in that order.
    for original in sorted(originals, key=_age):
        for revision in revisions:
            if spec := _spec(original, service, revision, made):
                yield original, _copy(original, service, revision) | {"spec": spec}


def with_copies(
    service: Service, originals: Iterable[Manifest], made: list[Manifest]
) -> list[Manifest]:
    """For a preview, which knows only the policies that are in Git."""
    found = copies(service, originals, made) if service.routes else ()
    return [*(copy for _, copy in found), *made]


def inheriting(
    service: Service, made: list[Manifest], live: Manifest | None = None
) -> list[Manifest]:
    """Revisions' Services gain the labels and annotations of the service's own.

    Without `live`, that is the one among `made`.
    """
    key = ObjectKey("", "Service", service.namespace, service.name)
    entrance = service.routes and (live or next((x for x in made if ObjectKey.of(x) == key), None))
    if not entrance:
        return made
    passed = {field: passed_on(entrance, field) for field in ("labels", "annotations")}
    passed["labels"] = {k: v for k, v in passed["labels"].items() if k not in service.monitored}

    def heir(manifest: Manifest) -> Manifest:
        metadata = manifest["metadata"]
        marks = {field: x | dig(metadata, field, default={}) for field, x in passed.items() if x}
        return manifest | {"metadata": metadata | marks}

    return [heir(each) if revision_served_by(each) else each for each in made]


def revision_served_by(manifest: Manifest) -> str:
    """Empty for all but a revision's Service."""
    if (manifest["apiVersion"], manifest["kind"]) != ("v1", "Service") or role_of(manifest):
        return ""
    return str(dig(manifest, "metadata", "labels", labels.REVISION, default=""))


def _references(spec: Manifest, namespace: str) -> Iterator[tuple[str, Manifest, str]]:
    for field in (*TARGET_FIELDS, _POOL_REF):
        value = spec.get(field)
        implied = {"group": POOL_GROUP, "kind": POOL_KIND} if field == _POOL_REF else {}
        for each in value if isinstance(value, list) else [value]:
            if not (isinstance(each, dict) and isinstance(each.get("name"), str)):
                continue
            if names_a_pool(implied | each, namespace):
                yield field, each, pool_target(namespace, each["name"]).name
            elif (
                (each.get("kind") or (field in REFERENCES and "Service")) == "Service"
                and each.get("group") in (None, "", "core")
                and each.get("apiVersion") in (None, "", "v1")
                and each.get("namespace") in (None, "", namespace)
            ):
                yield field, each, each["name"]


def _spec(original: Manifest, service: Service, revision: str, made: list[Manifest]) -> Manifest:
    spec, names = original["spec"], _counterparts(service, revision, made)
    if not (found := [names[x.name] for x in targets(original) if x.name in names]):
        return {}
    if ObjectKey.of(original)[:2] == DESTINATION_RULE:
        return _rule(spec, ObjectKey(*DESTINATION_RULE, service.namespace, found[0]), made)
    # Its other targets are left out, or they would have the policy twice.
    ours: dict[str, list[Manifest]] = {}
    for field, reference, target in _references(spec, service.namespace):
        if target in names:
            ours.setdefault(field, []).append(reference | {"name": names[target]})
    others = (*REFERENCES, "targetSelectors")
    rest = {field: value for field, value in spec.items() if field not in others}
    return rest | {k: v if isinstance(spec[k], list) else v[0] for k, v in ours.items()}


def _counterparts(service: Service, revision: str, made: list[Manifest]) -> dict[str, str]:
    """By the name of each of `attachments`, that of what the revision has in its place."""
    name = revision_name(service.name, revision)
    if not (service.pool_ref and pool_key(service.namespace, name) in map(ObjectKey.of, made)):
        return {service.name: name}
    own = (name, name, picker_name(service.name, revision))
    return {key.name: each for key, each in zip(attachments(service), own, strict=True)}


def _rule(spec: Manifest, own: ObjectKey, made: list[Manifest]) -> Manifest:
    """Istio merges the rules of one host, unless they are for different callers."""
    ours: Manifest = next((each["spec"] for each in made if ObjectKey.of(each) == own), {})
    if ours.get("trafficPolicy") or not spec.get("trafficPolicy"):
        return {}
    rule = {field: value for field, value in spec.items() if field != "subsets"}
    rule["host"] = ".".join([own.name, *spec["host"].split(".")[1:]])
    stands_alone = spec.get("workloadSelector") or spec.get("exportTo")
    return rule | ({"subsets": ours["subsets"]} if stands_alone and "subsets" in ours else {})


def _copy(original: Manifest, service: Service, revision: str) -> Manifest:
    name = original["metadata"]["name"]
    annotations = passed_on(original, "annotations") | {labels.COPY_OF: name}
    metadata = {
        "name": config_copy_name(service.name, revision, name),
        "namespace": service.namespace,
        "labels": passed_on(original, "labels") | selector(service, revision),
        "annotations": annotations,
        **staying(service, annotations),
    }
    return {field: x for field, x in original.items() if field != "status"} | {"metadata": metadata}


def passed_on(manifest: Manifest, field: str) -> dict[str, str]:
    entries = dig(manifest, "metadata", field, default={})
    return {name: value for name, value in entries.items() if not _STAYS.match(name)}


def _age(original: Manifest) -> tuple[bool, str, str]:
    created = str(original["metadata"].get("creationTimestamp") or "")
    return not created, created, original["metadata"]["name"]
