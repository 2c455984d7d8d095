"""Whether a running workload is what Git asks for. In doubt it is not, which costs a rollout."""

from collections.abc import Iterator, Mapping
from typing import Any

from reconciler.adoption.workload import ARGO_HASH, own_selector
from reconciler.core.objects import Manifest, dig
from reconciler.core.quantity import parse_quantity
from reconciler.kube.schema import Field
from reconciler.spec.revision import config_references
from reconciler.workloads import template_of, templates_of
from reconciler.workloads.leader_worker_set import LEADER_WORKER_SET, WORKERS, is_group

_FLAGGER_SUFFIX = "-primary"
_TEMPLATE = Field(True, ("Deployment", "spec", "template"))
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
_FILES = {"defaultMode": 0o644}
# What the API server fills in, by the name of the field that holds it.
_DEFAULTS: dict[str, Manifest] = {
    "spec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "terminationGracePeriodSeconds": 30,
        "volumeMode": "Filesystem",  # in an ephemeral volume's claim
    },
    **dict.fromkeys(("containers", "initContainers"), _CONTAINER),
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
    **dict.fromkeys(("configMap", "secret", "projected", "downwardAPI"), _FILES),
    "ports": {"protocol": "TCP"},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "fieldRef": {"apiVersion": "v1"},
    "resourceFieldRef": {"divisor": "0"},
    "serviceAccountToken": {"expirationSeconds": 3600},
}
_SAME_WHEN_EMPTY = ("metadata", "labels", "annotations", "resources", "securityContext")
_LEFT_BY_TOOLS = ("kubectl.kubernetes.io/restartedAt", "flagger-id", ARGO_HASH, "pod-template-hash")


def template_difference(wanted: Manifest, workload: Manifest) -> str:
    """The first field in which its pods differ from `wanted`, or "". It quotes no value."""
    return _difference(wanted, template_of(workload), workload)


def group_difference(wanted: Manifest | None, workload: Manifest) -> str:
    """Likewise for its workers and its groups' settings. `wanted` is `Service.workload`."""
    if not (wanted and is_group(wanted) and is_group(workload)):
        return "its kind" if is_group(wanted) or is_group(workload) else ""
    kind, live = LEADER_WORKER_SET, LEADER_WORKER_SET.settings(workload)
    ours, theirs = (kind.other_templates(each)[WORKERS] for each in (wanted, live))
    if field := _difference(ours, theirs, workload):
        return f"its workers' {field}"
    return "" if kind.with_workers(wanted, theirs) == live else "the settings of its groups"


def _difference(wanted: Manifest, live: Manifest, workload: Manifest) -> str:
    metadata = {}
    for field in ("labels", "annotations"):
        # A workload must have labels to select by, and a Service document need not.
        excused = {*_LEFT_BY_TOOLS, *(own_selector(workload) if field == "labels" else ())}
        excused -= dig(wanted, "metadata", field, default={}).keys()
        found = dig(live, "metadata", field, default={})
        metadata[field] = {name: value for name, value in found.items() if name not in excused}
    live = live | {"metadata": metadata}
    paths = _differences(wanted, live, _TEMPLATE, "", _suffix(workload))
    return next(paths, "").removeprefix(".")


def config_names(workload: Manifest, config: Mapping[str, Manifest]) -> dict[str, str]:
    """For each `Kind/name` of `config`, the name of the object that the workload reads."""
    read = {reference for reference, _, _ in config_references(*templates_of(workload))}
    return {x: (x if x in read else x + _suffix(workload)).partition("/")[2] for x in config}


def holds(live: Manifest | None, content: Manifest) -> bool:
    fields = ("data", "binaryData")
    return live is not None and content == {x: live[x] for x in fields if live.get(x)}


def _suffix(workload: Manifest) -> str:
    """Flagger adds it to the selected label, and to the names of its copies of configuration."""
    return _FLAGGER_SUFFIX if workload["metadata"]["name"].endswith(_FLAGGER_SUFFIX) else ""


def _differences(wanted: Any, live: Any, field: Field, path: str, suffix: str) -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(live, dict):
        wanted, live = _filled(wanted, field), _filled(live, field)
        for name in sorted({*wanted, *live}):
            below = (field.child(name), f"{path}.{name}", suffix)
            yield from _differences(wanted.get(name), live.get(name), *below)
    elif isinstance(wanted, list) and isinstance(live, list) and len(wanted) == len(live):
        for index, (ours, theirs) in enumerate(zip(wanted, live, strict=True)):
            yield from _differences(ours, theirs, field, f"{path}[{index}]", suffix)
    elif None in (wanted, live):
        given = live if wanted is None else wanted
        if isinstance(given, dict) and field.name in _SAME_WHEN_EMPTY:
            yield from _differences(wanted or {}, live or {}, field, path, suffix)
        elif not (given is None or field.omits(given)):
            yield path
    elif field.is_quantity:
        if parse_quantity(wanted) != parse_quantity(live):
            yield path
    elif wanted != live and not (_may_have_suffix(field) and f"{wanted}{suffix}" == live):
        yield path


def _may_have_suffix(field: Field) -> bool:
    is_label = field.parent in ("labels", "matchLabels") or field.name == "values"
    return is_label or field.name in ("name", "secretName")


def _filled(value: Manifest, field: Field) -> Manifest:
    given = {name: x for name, x in value.items() if not field.child(name).means_unset(x)}
    filled = _DEFAULTS.get(field.name, {}) | given
    if field.name in ("containers", "initContainers"):
        filled.setdefault("imagePullPolicy", _pull_policy(filled.get("image", "")))
    if field.name == "spec" and "serviceAccount" in filled:
        filled.setdefault("serviceAccountName", filled.pop("serviceAccount"))
    return filled


def _pull_policy(image: str) -> str:
    name, _, pinned = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or pinned) else "IfNotPresent"
