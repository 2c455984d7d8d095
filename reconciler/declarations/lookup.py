"""Finds the documents that a service names: its policy, its routes and the defaults."""

from collections.abc import Iterable
from functools import cache

from reconciler.core import labels
from reconciler.core.bundled import bundled
from reconciler.core.objects import ObjectKey, dig
from reconciler.declarations.entry import Entry, Find
from reconciler.routers import router_for_ref
from reconciler.spec import defaults
from reconciler.spec.policy import PolicyDocument
from reconciler.spec.reader import read_documents
from reconciler.spec.scalars import keyword
from reconciler.spec.schema import parse
from reconciler.workloads import READABLE

DEFAULTS = ObjectKey(labels.GROUP, defaults.KIND, "", defaults.NAME)


def defaults_of(find: Find) -> defaults.Defaults:
    entry = find(DEFAULTS)
    return entry.model_as(defaults.DefaultsDocument).spec if entry else defaults.Defaults()


def route_key(namespace: str, kind: str, name: str) -> ObjectKey:
    return ObjectKey(router_for_ref(kind).api_version.partition("/")[0], kind, namespace, name)


def policy_key(name: str) -> ObjectKey:
    return ObjectKey(labels.GROUP, "RolloutPolicy", "", name)


@cache
def built_in_policies() -> dict[str, Entry]:
    found = {}
    for path in bundled("policies").glob("*.yaml"):
        for document in read_documents(path.read_bytes(), f"policies/{path.name}"):
            model = parse(PolicyDocument, document)
            found[model.metadata.name] = Entry(policy_key(model.metadata.name), document, model)
    return found


def workload_readers(entries: Iterable[Entry]) -> dict[ObjectKey, Entry]:
    """Our Services, sound or not, by the workload that each names."""
    return {
        named_workload(entry): entry
        for entry in entries
        if entry.key[:2] == (labels.GROUP, "Service")
        and isinstance(dig(entry.document.value, "spec", "workloadRef", "name"), str)
    }


def named_workload(entry: Entry) -> ObjectKey:
    """From the text of a Service that may be faulty."""
    reference = dig(entry.document.value, "spec", "workloadRef")
    try:
        kind = READABLE[keyword(tuple(READABLE), dig(reference, "kind", default="Deployment"))]
    except ValueError:
        kind = READABLE["Deployment"]
    return kind.key(entry.key.namespace, str(dig(reference, "name")))
