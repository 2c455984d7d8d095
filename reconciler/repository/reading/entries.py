"""One document at a time: what kind it is, and whether it is sound by itself."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reconciler import compat
from reconciler.core import labels
from reconciler.core.errors import Invalid, Place, Problem
from reconciler.core.files import File
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.declarations.entry import Contents, Entry
from reconciler.declarations.tree import content_of
from reconciler.repository.reading.listing import SKIP_MARKER
from reconciler.repository.routes import with_checked_routes
from reconciler.spec import analysis, defaults, helm
from reconciler.spec.controls import ApprovalDocument, OrderDocument, PinDocument, RestartDocument
from reconciler.spec.experiment_document import with_fixed_name
from reconciler.spec.hook_annotations import is_helm_test, refuse_hook
from reconciler.spec.object_rules import config_faults, object_faults
from reconciler.spec.pod_rules import Faults
from reconciler.spec.pod_template import near_miss
from reconciler.spec.policy import PolicyDocument
from reconciler.spec.reader import Document, read_documents
from reconciler.spec.revision import config_content
from reconciler.spec.scalars import suggest
from reconciler.spec.schema import OurDocument, fault, parse
from reconciler.spec.service import ServiceDocument
from reconciler.spec.sops import Ciphertext, refuse_ciphertext, split_secret, without_metadata

Read = Callable[[bytes, str], list[Document]]

OUR_KINDS: dict[str, type[OurDocument]] = {
    "Service": ServiceDocument,
    "RolloutPolicy": PolicyDocument,
    "Approval": ApprovalDocument,
    "Order": OrderDocument,
    "Pin": PinDocument,
    "Restart": RestartDocument,
    defaults.KIND: defaults.DefaultsDocument,
    helm.KIND: helm.HelmChartDocument,
}
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_TEMPLATE_KINDS = (analysis.KIND, analysis.CLUSTER_KIND)
_OF_NO_NAMESPACE = {
    (labels.GROUP, "RolloutPolicy"),
    (labels.GROUP, defaults.KIND),
    (analysis.GROUP, analysis.CLUSTER_KIND),
}
_SET_BY_THE_LOOP = (
    labels.OWNER,
    labels.SERVICE,
    labels.REVISION,
    labels.APPLIED,
    labels.CANDIDATE,
    labels.EXPERIMENT,
    labels.JOB,
)


def is_template(key: ObjectKey) -> bool:
    return key.group == analysis.GROUP and key.kind in _TEMPLATE_KINDS


def read_file(path: str, file: File, read: Read = read_documents) -> Contents:
    content = b""
    try:
        content = content_of(path, file)
        if content.startswith(LFS_POINTER):  # or what it stands for would be pruned
            raise Invalid(Problem(Place(path), "this file is kept in Git LFS; commit it to Git"))
        found = contents(read(content, path))
    except Invalid as error:
        found = Contents(problems=error.problems)
    return replace(found, unreadable=searchable(content)) if found.problems else found


def duplicate(entry: Entry, first: Entry) -> Problem:
    message = f"{entry.key} is also at {first.document.place()}; remove one"
    return fault(entry.document, ("metadata", "name"), message)


def searchable(content: bytes) -> bytes:
    """Without its zero bytes, UTF-16 can be searched for names like any other text."""
    return content.replace(b"\0", b"")


def contents(documents: list[Document]) -> Contents:
    entries: list[Entry] = []
    problems: list[Problem] = []
    notices, objects = [], 0
    for written in documents:
        named = with_fixed_name(written.value)
        document = written if named is written.value else replace(written, value=named)
        if not (dig(document.value, "apiVersion") or dig(document.value, "kind")):
            if not posixpath.basename(document.path).startswith("."):  # another tool's settings
                notices.append(document.problem(f"skipped: {_why_no_object(document.value)}"))
            continue
        if is_helm_test(document.value):
            notices.append(document.problem("skipped: it is a Helm test"))
            continue
        objects += 1
        try:
            refuse_hook(document)  # first, as a hook often has no name
            key = _key(document)
            entries.append(Entry(key, document))
            entries[-1] = _checked(key, document)
        except Invalid as error:
            problems += error.problems
    return Contents(
        tuple(entries), tuple(problems), tuple(notices), all_named=len(entries) == objects
    )


def _why_no_object(value: Any) -> str:
    if isinstance(value, list) and any(dig(item, "apiVersion") for item in value):
        return "it is a list of objects; put `---` between them, or make them the items of a List"
    return "it has neither apiVersion nor kind"


def _key(document: Document) -> ObjectKey:
    value = document.value
    if str(value.get("apiVersion")).startswith("kustomize.config.k8s.io/"):
        advice = (
            "a kustomization is built only at the top of the path; point the path at its folder,"
            f" or leave that folder out by putting an empty file {SKIP_MARKER} in it"
        )
        raise Invalid(document.problem(advice))
    for location in (("apiVersion",), ("kind",), ("metadata", "name")):
        if not (found := dig(value, *location)):
            raise Invalid(fault(document, location, "is required"))
        if not isinstance(found, str):
            raise Invalid(fault(document, location, "must be text: put it in quotes"))
    if not isinstance(dig(value, "metadata", "namespace", default=""), str):
        raise Invalid(fault(document, ("metadata", "namespace"), "must be text: put it in quotes"))
    key = ObjectKey.of(value)
    if (key.group, key.kind) in _OF_NO_NAMESPACE:
        return key._replace(namespace="")  # Kustomize gives everything a namespace
    return key._replace(namespace=key.namespace or "default")


def _checked(key: ObjectKey, document: Document) -> Entry:
    if key[:2] == ("", "Secret"):
        return _with_ciphertext(key, document, *split_secret(document))
    return _checked_in_clear(key, without_metadata(document))


def _with_ciphertext(
    key: ObjectKey, written: Document, rest: Document, encrypted: dict[str, Ciphertext]
) -> Entry:
    entry = _checked_in_clear(key, rest)
    if not encrypted:
        return entry
    return Entry(key, written, content={"data": entry.content["data"] | encrypted})


def _checked_in_clear(key: ObjectKey, document: Document) -> Entry:
    value = document.value
    refuse_ciphertext(document)
    for field_name in ("labels", "annotations"):
        _check_texts(document, field_name)
    if is_template(key) or (key.group == labels.GROUP and key.kind in _TEMPLATE_KINDS):
        from reconciler.measurement.check import metric_problems  # slow to import

        model = parse(analysis.TemplateDocument, document)
        if problems := metric_problems(document, {}):
            raise Invalid(*problems)
        return Entry(key, document, model)
    if format_ := compat.format_of(key):
        return Entry(key, document, parse(format_.document, document))
    if key.group == labels.GROUP or key.kind == "RolloutPolicy" or _is_meant_as_ours(value):
        if value["apiVersion"] != labels.API_VERSION:
            raise Invalid(fault(document, ("apiVersion",), f"must be {labels.API_VERSION}"))
        if key.kind not in OUR_KINDS:
            advice = f"{key.kind!r} is unknown; {suggest(key.kind, OUR_KINDS)}"
            raise Invalid(fault(document, ("kind",), advice))
        ours = parse(OUR_KINDS[key.kind], document)
        if isinstance(ours, ServiceDocument):
            ours = with_checked_routes(ours, document)
        return Entry(key, document, ours)
    if key.group == "" and (meant := near_miss(key.kind, ["ConfigMap", "Secret"])):
        if key.kind != meant:
            raise Invalid(fault(document, ("kind",), f"is unknown; did you mean {meant!r}?"))
        content = config_content(document)
        _refuse(document, config_faults(key, value, content))
        return _with_settings(Entry(key, document, content=content))
    _refuse(document, object_faults(key, value))
    return Entry(key, document)


def _refuse(document: Document, faults: Faults) -> None:
    if problems := [fault(document, at, message) for at, message in faults]:
        raise Invalid(*problems)


def _with_settings(config: Entry) -> Entry:
    for format_ in compat.FORMATS:
        if (model := format_.read_config(config)) is not None:
            return replace(config, model=model)
    return config


def _is_meant_as_ours(value: Manifest) -> bool:
    has_workload = any(dig(value, "spec", each) for each in ("template", "workloadRef", "roles"))
    return value["kind"] == "Service" and bool(has_workload)


def _check_texts(document: Document, field_name: str) -> None:
    location = ("metadata", field_name)
    entries = dig(document.value, *location, default={})
    if not isinstance(entries, dict):
        raise Invalid(fault(document, location, "must be a mapping of names to text"))
    for name, text in entries.items():
        if not isinstance(text, str):
            raise Invalid(fault(document, (*location, name), "must be text: put it in quotes"))
        if name in _SET_BY_THE_LOOP:
            raise Invalid(fault(document, (*location, name), "is set by the controller; remove it"))
        if name in (labels.VERSIONED, labels.PRUNE) and text.lower() not in ("true", "false"):
            raise Invalid(fault(document, (*location, name), 'must be "true" or "false"'))
