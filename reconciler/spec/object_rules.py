"""What no cluster would store or run, among the objects that are applied as they are."""

import base64
import json

from reconciler.core import labels
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.spec.pod_rules import Faults, metadata_faults, pod_faults
from reconciler.spec.scalars import parse_duration

_PROGRESS_DEADLINE = 600  # seconds, as for a Deployment
_MIB = 2**20
_MOST_CONFIG_BYTES = _MIB
_MOST_REQUEST_BYTES = 3 * _MIB
_TEMPLATE = ("spec", "template")
_PODS = {
    ("", "Pod"): (),
    ("", "ReplicationController"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("batch", "Job"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
}


def object_faults(key: ObjectKey, value: Manifest) -> Faults:
    if key.kind != "Pod":  # which is checked as its own template
        yield from metadata_faults(value["metadata"], ("metadata",))
    if (at := _PODS.get((key.group, key.kind))) is not None:
        claims = dig(value, "spec", "volumeClaimTemplates")
        names = [dig(x, "metadata", "name") for x in claims] if isinstance(claims, list) else []
        yield from pod_faults(dig(value, *at), at, names)
    try:
        progress_deadline(value)
    except ValueError as error:
        at = ("metadata", "annotations", labels.PROGRESS_DEADLINE)
        yield at, f"{labels.PROGRESS_DEADLINE}: {error}"
    size = len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
    if size > _MOST_REQUEST_BYTES:
        yield ("kind",), _too_large(key, size, _MOST_REQUEST_BYTES)


def progress_deadline(value: Manifest) -> float:
    """The seconds for which a plain object may make no progress before it is Failed."""
    given = dig(value, "metadata", "annotations", labels.PROGRESS_DEADLINE)
    if given is None:
        own = dig(value, "spec", "progressDeadlineSeconds")
        return own if type(own) is int and own > 0 else _PROGRESS_DEADLINE
    if not (seconds := parse_duration(given)):
        raise ValueError("must be longer than 0s")
    return seconds


def config_faults(key: ObjectKey, value: Manifest, content: Manifest) -> Faults:
    """`content` is the ConfigMap's or the Secret's data, in one spelling."""
    yield from metadata_faults(value["metadata"], ("metadata",))
    size = 0
    for field, entries in content.items():
        is_text = (key.kind, field) == ("ConfigMap", "data")
        for text in entries.values():
            size += len(text.encode(errors="replace") if is_text else base64.b64decode(text))
    if size > _MOST_CONFIG_BYTES:
        yield ("kind",), _too_large(key, size, _MOST_CONFIG_BYTES)


def _too_large(key: ObjectKey, size: int, most: int) -> str:
    return (
        f"{key} holds {size:,} bytes, and Kubernetes takes at most {most // _MIB} MiB; "
        "split it, or keep the data in an image or a volume"
    )
