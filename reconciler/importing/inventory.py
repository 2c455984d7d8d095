"""Everything that was given to import, and the part of it that goes on as it is."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from reconciler.core.errors import Invalid, Problem
from reconciler.core.files import File
from reconciler.core.objects import Manifest, ObjectKey, dig, digest
from reconciler.importing.fields import SourceObject
from reconciler.importing.tidy import tidy_object
from reconciler.repository.assembling.monitors import MONITORS
from reconciler.repository.loader import Loader
from reconciler.repository.reading.entries import contents
from reconciler.spec.experiment_document import with_fixed_name
from reconciler.spec.hook_annotations import hook_annotation
from reconciler.spec.reader import Document, read_documents
from reconciler.spec.schema import fault
from reconciler.workloads import READABLE

Kind = tuple[str, str]  # with its group

DEPLOYMENT, REPLICA_SET = ("apps", "Deployment"), ("apps", "ReplicaSet")
# These stay documents of their own, which `workloadRef` names.
REFERENCED = tuple((x.group, x.kind) for x in READABLE.values() if x.kind != DEPLOYMENT[1])
SERVICE, CONFIG_MAP, SECRET = ("", "Service"), ("", "ConfigMap"), ("", "Secret")
ROLLOUT, CANARY = ("argoproj.io", "Rollout"), ("flagger.app", "Canary")
METRIC_TEMPLATE = ("flagger.app", "MetricTemplate")
HPA, SCALED_OBJECT = ("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject")
HTTP_ROUTE = ("gateway.networking.k8s.io", "HTTPRoute")
GRPC_ROUTE = ("gateway.networking.k8s.io", "GRPCRoute")
VIRTUAL_SERVICE = ("networking.istio.io", "VirtualService")
DESTINATION_RULE = ("networking.istio.io", "DestinationRule")
INGRESS = ("networking.k8s.io", "Ingress")
# A cluster is asked for these only to see whether they name or select what is imported.
BYSTANDERS = (
    ("batch", "CronJob"),
    ("policy", "PodDisruptionBudget"),
    ("networking.k8s.io", "NetworkPolicy"),
    ("autoscaling.k8s.io", "VerticalPodAutoscaler"),
    ("monitoring.coreos.com", "PodMonitor"),
    ("monitoring.coreos.com", "PrometheusRule"),
    *MONITORS,
    ("serving.knative.dev", "DomainMapping"),
    ("eventing.knative.dev", "Trigger"),
    ("messaging.knative.dev", "Subscription"),
    *(("sources.knative.dev", x) for x in ("PingSource", "ApiServerSource", "SinkBinding")),
)

_OF_NO_NAMESPACE = ("Namespace", "CustomResourceDefinition", "PersistentVolume", "RolloutPolicy")


def source_of(value: Manifest, namespace: str, document: Document | None = None) -> SourceObject:
    """`namespace` is for an object that names none."""
    if hook_annotation(value) and isinstance(name := dig(value, "metadata", "generateName"), str):
        value = value | {"metadata": {"name": name.rstrip("-.")} | value["metadata"]}
    value = with_fixed_name(value)
    if document:
        _check_head(replace(document, value=value))
    key = ObjectKey.of(value)
    if key.kind in _OF_NO_NAMESPACE or key.kind.startswith("Cluster"):
        return SourceObject(key, value, document)
    return SourceObject(key._replace(namespace=key.namespace or namespace), value, document)


def _check_head(document: Document) -> None:
    for location in (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace")):
        found = dig(document.value, *location, default="")
        if not isinstance(found, str):
            raise Invalid(fault(document, location, "must be text: put it in quotes"))
        if not found and location[-1] != "namespace":
            raise Invalid(fault(document, location, "is required"))


def maker_of(source: SourceObject) -> str:
    """The kind of the object whose controller made it, if any."""
    owners = dig(source.value, "metadata", "ownerReferences")
    return str(dig(owners[0], "kind", default="")) if owners and isinstance(owners, list) else ""


def refusal_of(manifest: Manifest) -> str:
    """Why `validate` would refuse this document by itself. Empty if it would not."""
    problems = contents(read_documents(json.dumps(manifest).encode(), "")).problems
    return problems[0].message if problems else ""


def problems_in(texts: Mapping[str, str]) -> tuple[Problem, ...]:
    """What `validate` says of these files."""
    files = {path: File(digest(text), len(text), text.encode) for path, text in texts.items()}
    return Loader("", None, None).load(files).problems


class Inventory:
    def __init__(self, sources: Iterable[SourceObject]) -> None:
        self.sources: dict[ObjectKey, SourceObject] = {}
        self.kept: dict[ObjectKey, Manifest] = {}
        self._by_kind: dict[tuple[str, str, str], list[SourceObject]] = {}
        for source in sources:
            if (first := self.sources.setdefault(source.key, source)) is not source:
                where = f" at {first.document.place()}" if first.document else ""
                advice = f"is also{where}; import one environment at a time"
                raise source.read().at("metadata").fault("name", advice)
            self._by_kind.setdefault(source.key[:3], []).append(source)

    def find(self, kind: Kind, namespace: str, name: str) -> SourceObject | None:
        return self.sources.get(ObjectKey(*kind, namespace, name))

    def within(self, namespace: str, *kinds: Kind) -> list[SourceObject]:
        return [each for kind in kinds for each in self._by_kind.get((*kind, namespace), [])]

    def in_namespace(self, namespace: str) -> list[SourceObject]:
        return [x for key, each in self._by_kind.items() if key[2] == namespace for x in each]

    def of(self, kind: Kind) -> list[SourceObject]:
        return [each for key, each in self.sources.items() if key[:2] == kind]

    def keep(self, source: SourceObject) -> Manifest:
        """Its copy in the output, which several services may then edit."""
        source.leave()
        if source.key not in self.kept:
            manifest = self.kept[source.key] = tidy_object(source.value)
            if namespace := source.key.namespace:
                head = {"name": source.key.name, "namespace": namespace}
                manifest["metadata"] = head | manifest["metadata"] | head
        return self.kept[source.key]

    def keep_if_valid(self, source: SourceObject) -> None:
        if refusal := refusal_of(tidy_object(source.value)):
            source.leave(f"is left out: {refusal}")
        else:
            self.keep(source)
