"""A revision's identity, and the configuration that is part of it.

The canonical form is a stored format: read docs/reference/documents/service.md before changing it.
"""

import base64
import binascii
import re
from collections.abc import Iterator, Mapping
from itertools import chain

from reconciler.core.errors import Invalid
from reconciler.core.objects import Manifest, dig, digest
from reconciler.spec.inference_pool import InferencePool
from reconciler.spec.proxy import Proxy
from reconciler.spec.reader import Document
from reconciler.spec.resolved import containers
from reconciler.spec.scalars import suggest
from reconciler.spec.schema import fault
from reconciler.spec.warm_up import WarmUp

CANONICAL_FORM = 1

# Volume drivers that name a Secret in `secretRef`.
_SECRET_REF_VOLUMES = ("cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos")
_KEY = re.compile(r"[-._a-zA-Z0-9]{1,253}")
_CONFIG_FIELDS = {"ConfigMap": ("data", "binaryData"), "Secret": ("data", "stringData", "type")}


def revision_hash(
    template: Manifest,
    config: Mapping[str, Manifest],
    proxy: Proxy | None = None,
    warm_up: WarmUp | None = None,
    pool: InferencePool | None = None,
) -> str:
    form = {"form": CANONICAL_FORM, "template": template, "config": config}
    if proxy:
        form["proxy"] = proxy.model_dump(mode="json", exclude_defaults=True)
    if warm_up:
        form["warmUp"] = warm_up.model_dump(mode="json", exclude_defaults=True)
    if pool:
        form["pool"] = pool.model_dump(mode="json")
    return digest(form)


def config_references(*templates: Manifest) -> Iterator[tuple[str, Manifest, str]]:
    """Each place that names a ConfigMap or a Secret, as (`Kind/name`, holder, field)."""
    for kind, holder, field in chain.from_iterable(map(_candidates, templates)):
        if isinstance(holder, dict) and isinstance(holder.get(field), str):
            yield f"{kind}/{holder[field]}", holder, field


def _candidates(template: Manifest) -> Iterator[tuple[str, object, str]]:
    # imagePullSecrets are left out: they are the kubelet's, and a rollback needs the current one.
    for container in containers(template):
        for source in container.get("envFrom", []):
            yield "ConfigMap", source.get("configMapRef"), "name"
            yield "Secret", source.get("secretRef"), "name"
        for variable in container.get("env", []):
            yield "ConfigMap", variable.get("valueFrom", {}).get("configMapKeyRef"), "name"
            yield "Secret", variable.get("valueFrom", {}).get("secretKeyRef"), "name"
    for volume in template["spec"].get("volumes", []):
        yield "ConfigMap", volume.get("configMap"), "name"
        yield "Secret", volume.get("secret"), "secretName"
        yield "Secret", volume.get("azureFile"), "secretName"
        yield "Secret", dig(volume, "csi", "nodePublishSecretRef"), "name"
        for driver in _SECRET_REF_VOLUMES:
            yield "Secret", dig(volume, driver, "secretRef"), "name"
        for source in volume.get("projected", {}).get("sources", []):
            yield "ConfigMap", source.get("configMap"), "name"
            yield "Secret", source.get("secret"), "name"


def config_content(document: Document) -> Manifest:
    """What a ConfigMap or Secret holds, in one spelling."""
    kind = document.value["kind"]
    known = ("apiVersion", "kind", "metadata", "immutable", *_CONFIG_FIELDS[kind])
    for field in document.value:
        if field not in known:  # or a revision would roll out without that data
            advice = f"unknown field; {suggest(field, known)}"
            if kind == "Secret" and "did you mean" not in advice:  # perhaps a line of a value
                raise Invalid(document.problem(f"{advice}, or indent it", field))
            raise Invalid(fault(document, (field,), advice))
    if kind == "ConfigMap":
        content = {"data": _texts(document, "data"), "binaryData": _bytes(document, "binaryData")}
    else:
        plain = _texts(document, "stringData")
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in plain.items()}
        content = {"data": _bytes(document, "data") | encoded}
    return {field: entries for field, entries in content.items() if entries}


def _texts(document: Document, field: str) -> dict[str, str]:
    entries = document.value.get(field) or {}
    if not isinstance(entries, dict):
        raise Invalid(fault(document, (field,), "must be a mapping of names to text"))
    for key, text in entries.items():
        # Keys are shown in plans and errors, and a slip such as `{password:abc}` makes a value one.
        if document.value["kind"] == "Secret" and not _KEY.fullmatch(key):
            advice = "a key has only letters, digits, `-`, `_` and `.`; write `key: value`"
            raise Invalid(document.problem(f"{field}: {advice}", field, key))
        if not _KEY.fullmatch(key):
            advice = "a key has only letters, digits, `-`, `_` and `.`; rename it"
            raise Invalid(fault(document, (field, key), advice))
        if not isinstance(text, str | None):
            raise Invalid(fault(document, (field, key), "must be text: put it in quotes"))
    return {key: text or "" for key, text in entries.items()}


def _bytes(document: Document, field: str) -> dict[str, str]:
    entries = {}
    for key, text in _texts(document, field).items():
        try:
            raw = base64.b64decode("".join(text.split()), validate=True)
        except (binascii.Error, ValueError):
            plain = "stringData" if field == "data" else "data"
            advice = f"must be base64: encode it, or move it to {plain}"
            raise Invalid(fault(document, (field, key), advice)) from None
        entries[key] = base64.b64encode(raw).decode()
    return entries
