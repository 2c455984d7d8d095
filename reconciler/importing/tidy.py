"""Takes out of an exported object what its server put in, and would put in again."""

import copy
from typing import Any

from reconciler.core.objects import Manifest, mappings

SET_BY_A_SERVER = (
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
)
# By these, other tools know an object as theirs, or keep their own books.
_MARKS = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "rollout.argoproj.io/",
    "argo-rollouts.argoproj.io/",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "meta.helm.sh/",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
)

# A mapping holds the defaults inside a field, or inside each of its items.
_HANDLER = {"httpGet": {"scheme": "HTTP"}, "grpc": {"service": ""}}
_PROBE = _HANDLER | {
    "timeoutSeconds": 1,
    "periodSeconds": 10,
    "successThreshold": 1,
    "failureThreshold": 3,
}
_FIELD_REF = {"fieldRef": {"apiVersion": "v1"}, "resourceFieldRef": {"divisor": "0"}}
_MODE = {"defaultMode": 0o644}
_CONTAINER = {
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "ports": {"protocol": "TCP"},
    "env": {"valueFrom": _FIELD_REF},
    "lifecycle": {"postStart": _HANDLER, "preStop": _HANDLER},
    **dict.fromkeys(("livenessProbe", "readinessProbe", "startupProbe"), _PROBE),
}
_POD = {
    "dnsPolicy": "ClusterFirst",
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "terminationGracePeriodSeconds": 30,
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "volumes": {
        "configMap": _MODE,
        "secret": _MODE,
        "projected": _MODE,
        "downwardAPI": _MODE | {"items": _FIELD_REF},
    },
}
_GATEWAY_ROUTE = {
    "parentRefs": {"group": "gateway.networking.k8s.io", "kind": "Gateway"},
    "rules": {
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "backendRefs": {"group": "", "kind": "Service"},
    },
}
_SERVICE = {
    "type": "ClusterIP",
    "sessionAffinity": "None",
    "internalTrafficPolicy": "Cluster",
    "externalTrafficPolicy": "Cluster",
    "ipFamilyPolicy": "SingleStack",
    "allocateLoadBalancerNodePorts": True,
    "ports": {"protocol": "TCP"},
}
_SPECS: dict[tuple[str, str], Manifest] = {
    ("v1", "Service"): _SERVICE,
    ("gateway.networking.k8s.io", "HTTPRoute"): _GATEWAY_ROUTE,
    ("gateway.networking.k8s.io", "GRPCRoute"): _GATEWAY_ROUTE,
}
_PACE = {"partition": 0, "maxSurge": 0, "maxUnavailable": 1}
_WORKLOAD = {
    "serviceName": "",
    "podManagementPolicy": "OrderedReady",
    "revisionHistoryLimit": 10,
    "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"},
    "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": _PACE},
    "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdateConfiguration": _PACE},
    "startupPolicy": "LeaderCreated",
    "networkConfig": {"subdomainPolicy": "Shared"},
}
_INSIDE_A_WORKLOAD = {
    "leaderWorkerTemplate": {"restartPolicy": "RecreateGroupOnPodRestart"},
    "volumeClaimTemplates": {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"creationTimestamp": None},
        "spec": {"volumeMode": "Filesystem"},
    },
}


def without_marks(entries: Manifest) -> Manifest:
    return {name: text for name, text in entries.items() if not name.startswith(_MARKS)}


def tidy_object(manifest: Manifest) -> Manifest:
    metadata = {k: v for k, v in manifest["metadata"].items() if k not in SET_BY_A_SERVER}
    for name in ("labels", "annotations"):
        if isinstance(metadata.get(name), dict):
            metadata[name] = without_marks(metadata[name])
    head = {
        "apiVersion": manifest["apiVersion"],
        "kind": manifest["kind"],
        "metadata": {"name": metadata["name"]} | {k: v for k, v in metadata.items() if v},
    }
    tidy = copy.deepcopy(head | {k: v for k, v in manifest.items() if k not in (*head, "status")})
    kind = (manifest["apiVersion"].partition("/")[0], manifest["kind"])
    _strip(spec := tidy.get("spec"), _SPECS.get(kind, {}))
    if kind == ("v1", "Service") and isinstance(spec, dict) and "clusterIPs" in spec:
        assigned = ["clusterIPs", "ipFamilies", "healthCheckNodePort"]
        for name in assigned + ["clusterIP"] * (spec.get("clusterIP") != "None"):
            spec.pop(name, None)
    return tidy


def tidy_workload(manifest: Manifest) -> Manifest:
    """A StatefulSet, a DaemonSet or a LeaderWorkerSet, apart from its pod templates."""
    tidy = tidy_object(manifest)
    if isinstance(spec := tidy.get("spec"), dict):
        _strip(spec, _INSIDE_A_WORKLOAD)
        for claim in mappings(spec.get("volumeClaimTemplates")):
            claim.pop("status", None)
        tidy["spec"] = {k: v for k, v in spec.items() if not _is_default(v, _WORKLOAD.get(k))}
    return tidy


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, dict) and isinstance(default, dict):
        return all(_is_default(item, default.get(name)) for name, item in value.items())
    return value is None or bool(value == default)


def tidy_template(template: Manifest) -> Manifest:
    """A server makes the same pod template of both."""
    tidy = copy.deepcopy(template)
    pod = tidy["spec"]
    _strip(pod, _POD)
    _drop(pod, "securityContext", {})
    _drop(pod, "serviceAccount", pod.get("serviceAccountName"))
    for group in ("containers", "initContainers"):
        for container in pod.get(group, []):
            _drop(container, "resources", {})
            _drop(container, "imagePullPolicy", _pull_policy(container["image"]))
        if group in pod:
            pod[group] = [{"name": x["name"], "image": x["image"]} | x for x in pod[group]]
    return tidy


def _pull_policy(image: str) -> str:
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _strip(value: Any, defaults: Manifest) -> None:
    for mapping in value if isinstance(value, list) else [value]:
        for name, default in defaults.items() if isinstance(mapping, dict) else ():
            if isinstance(default, dict):
                _strip(mapping.get(name), default)
            else:
                _drop(mapping, name, default)


def _drop(mapping: Manifest, name: str, default: Any) -> None:
    if name in mapping and mapping[name] == default:
        del mapping[name]
