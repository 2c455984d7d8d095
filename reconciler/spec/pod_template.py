"""Checks a pod template offline, and gives equal templates one spelling for the revision's hash."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any

from reconciler.core.labels import GROUP
from reconciler.core.objects import Manifest, dig
from reconciler.core.quantity import parse_quantity
from reconciler.spec.pod_rules import Location, pod_faults

# The fields of Kubernetes' types, as `name:shape`. `[shape]` is a list, `{shape}` a mapping, and
# a last `!` means required. A bare name takes any value. What is not listed is the cluster's to
# judge, since it may be newer than we are. A change of shape can change revisions.
_TYPES = {
    "PodTemplateSpec": "metadata:ObjectMeta spec:PodSpec!",
    "ObjectMeta": """annotations:{text} labels:{text} name:text namespace:text generateName:text
        finalizers:[text] creationTimestamp deletionGracePeriodSeconds deletionTimestamp
        generation managedFields ownerReferences resourceVersion selfLink uid""",
    "PodSpec": """containers:[Container]! initContainers:[Container] volumes:[Volume]
        imagePullSecrets:[LocalObjectReference] resources:ResourceRequirements
        securityContext:PodSecurityContext tolerations:[Toleration] affinity:Affinity
        topologySpreadConstraints:[TopologySpreadConstraint] nodeSelector:{text}
        overhead:{quantity} activeDeadlineSeconds:integer priority:integer
        terminationGracePeriodSeconds:integer automountServiceAccountToken:flag
        enableServiceLinks:flag hostIPC:flag hostNetwork:flag hostPID:flag hostUsers:flag
        setHostnameAsFQDN:flag shareProcessNamespace:flag dnsPolicy:text hostname:text
        hostnameOverride:text nodeName:text preemptionPolicy:text priorityClassName:text
        restartPolicy:text runtimeClassName:text schedulerName:text serviceAccount:text
        serviceAccountName:text subdomain:text dnsConfig:{any} os:{any} ephemeralContainers:[any]
        evictionResponders hostAliases:[any] readinessGates:[any] resourceClaims:[any]
        schedulingGates:[any] schedulingGroup""",
    "Container": """name:text! image:text! command:[text] args:[text] env:[EnvVar]
        envFrom:[EnvFromSource] ports:[ContainerPort] resources:ResourceRequirements
        lifecycle:Lifecycle livenessProbe:Probe readinessProbe:Probe startupProbe:Probe
        securityContext:SecurityContext volumeMounts:[VolumeMount] imagePullPolicy:text
        restartPolicy:text terminationMessagePath:text terminationMessagePolicy:text
        workingDir:text stdin:flag stdinOnce:flag tty:flag resizePolicy:[any]
        restartPolicyRules:[any] volumeDevices:[any]""",
    "ContainerPort": "containerPort:integer! hostPort:integer hostIP:text name:text protocol:text",
    "EnvVar": "name:text! value:text valueFrom:EnvVarSource",
    "EnvVarSource": """configMapKeyRef:ConfigMapKeySelector secretKeyRef:SecretKeySelector
        resourceFieldRef:ResourceFieldSelector fieldRef:{any} fileKeyRef:{any}""",
    "ConfigMapKeySelector": "name:text! key:text! optional:flag",
    "SecretKeySelector": "name:text! key:text! optional:flag",
    "ResourceFieldSelector": "resource:text! containerName:text divisor:quantity",
    "EnvFromSource": "configMapRef:ConfigMapEnvSource secretRef:SecretEnvSource prefix:text",
    "ConfigMapEnvSource": "name:text! optional:flag",
    "SecretEnvSource": "name:text! optional:flag",
    "LocalObjectReference": "name:text!",
    "ResourceRequirements": "limits:{quantity} requests:{quantity} claims:[any]",
    "Probe": """exec:ExecAction grpc:GRPCAction httpGet:HTTPGetAction tcpSocket:TCPSocketAction
        failureThreshold:integer initialDelaySeconds:integer periodSeconds:integer
        successThreshold:integer terminationGracePeriodSeconds:integer timeoutSeconds:integer""",
    "Lifecycle": "postStart:LifecycleHandler preStop:LifecycleHandler stopSignal:text",
    "LifecycleHandler": """exec:ExecAction httpGet:HTTPGetAction sleep:SleepAction
        tcpSocket:TCPSocketAction""",
    "ExecAction": "command:[text]",
    "GRPCAction": "port:integer! service:text",
    "HTTPGetAction": "port:port! host:text path:text scheme:text httpHeaders:[HTTPHeader] protocol",
    "HTTPHeader": "name:text! value:text",
    "SleepAction": "seconds:integer",
    "TCPSocketAction": "port:port! host:text",
    "VolumeMount": "name:text! mountPath:text! subPath:text readOnly:flag",
    "Volume": """name:text! configMap:ConfigMapVolumeSource secret:SecretVolumeSource
        projected:ProjectedVolumeSource emptyDir:EmptyDirVolumeSource
        downwardAPI:DownwardAPIVolumeSource""",
    "ConfigMapVolumeSource": "name:text! items:[KeyToPath] defaultMode:integer optional:flag",
    "SecretVolumeSource": "secretName:text! items:[KeyToPath] defaultMode:integer optional:flag",
    "ProjectedVolumeSource": "sources:[VolumeProjection] defaultMode:integer",
    "VolumeProjection": """configMap:ConfigMapProjection secret:SecretProjection
        serviceAccountToken:ServiceAccountTokenProjection""",
    "ConfigMapProjection": "name:text! items:[KeyToPath] optional:flag",
    "SecretProjection": "name:text! items:[KeyToPath] optional:flag",
    "ServiceAccountTokenProjection": "expirationSeconds:integer",
    "KeyToPath": "key:text! path:text! mode:integer",
    "EmptyDirVolumeSource": "sizeLimit:quantity",
    "DownwardAPIVolumeSource": "defaultMode:integer",
    "SecurityContext": "runAsUser:integer runAsGroup:integer",
    "PodSecurityContext": """runAsUser:integer runAsGroup:integer fsGroup:integer
        supplementalGroups:[integer]""",
    "Toleration": "value:text tolerationSeconds:integer",
    "TopologySpreadConstraint": "maxSkew:integer minDomains:integer",
    "Affinity": "nodeAffinity:{any} podAffinity:{any} podAntiAffinity:{any}",
}


def fields_of(types: dict[str, str]) -> dict[str, dict[str, str]]:
    return {
        type_name: {word.split(":")[0]: word.partition(":")[2] or "any" for word in words.split()}
        for type_name, words in types.items()
    }


FIELDS = fields_of(_TYPES)

# Only keys that no later Kubernetes would add here: it did give pods a `resources`.
_MISPLACED = {
    "PodTemplateSpec": {
        "under `spec`": " ".join(FIELDS["PodSpec"]),
        "under `metadata`": "labels annotations",
        "beside `template`": "replicas",
    },
    "ObjectMeta": {"beside `metadata`": "spec", "under `spec`": "containers"},
    "PodSpec": {
        "into a container": """image command args env envFrom ports volumeMounts imagePullPolicy
            livenessProbe readinessProbe startupProbe""",
        "under the template's `metadata`": "labels annotations",
        "beside `template`": "replicas",
    },
    "Container": {
        "beside `containers`": """initContainers volumes imagePullSecrets nodeSelector affinity
            tolerations serviceAccountName""",
        "under `resources`": "limits requests",
        "into an item of `ports`": "containerPort",
    },
    "ContainerPort": {"into the service's `ports`": "port targetPort"},
    "EnvVar": {"under `valueFrom`": " ".join(FIELDS["EnvVarSource"])},
    "Probe": {"under `httpGet`": "path port", "under `exec`": "command"},
    "ResourceRequirements": {"under `requests` or `limits`": "cpu memory nvidia.com/gpu"},
}
_SAME_WHEN_EMPTY = {
    ("PodTemplateSpec", "metadata"),
    ("ObjectMeta", "labels"),
    ("ObjectMeta", "annotations"),
}
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,18})")  # not "0644", which may be meant as octal
_EXPECTED = {
    "text": "text; put it in quotes",
    "integer": "a whole number; write one without quotes or a unit",
    "port": "a port; write its number or its name",
    "flag": "true or false; write one of them without quotes",
    "quantity": "a quantity of zero or more; write one such as 500m, 2 or 512Mi",
}


def check_pod_template(
    template: Any, claims: Collection[object] = ()
) -> tuple[Manifest, list[tuple[Location, str]]]:
    """The normalised template, and each fault with its location. No message quotes a value."""
    checker = ShapeChecker()
    normal: Manifest = checker.check(template, "PodTemplateSpec", ())
    faults = checker.faults + _broken_rules(normal)
    # A field that is misplaced or misshapen would break these rules too.
    return normal, faults or list(pod_faults(normal, (), claims))


@dataclass
class ShapeChecker:
    """Notes what has the wrong shape, and puts an empty value in its place."""

    faults: list[tuple[Location, str]] = field(default_factory=list)
    types: dict[str, dict[str, str]] = field(default_factory=lambda: FIELDS)

    def check(self, value: Any, shape: str, at: Location) -> Any:
        if shape == "any":
            return _without_nulls(value)
        if shape in _EXPECTED:
            return self._scalar(value, shape, at)
        if shape.startswith("["):
            if isinstance(value, list):
                return [self.check(item, shape[1:-1], (*at, i)) for i, item in enumerate(value)]
            self._expected("a list; start each item with `- `, or write `[a, b]`", at)
            return []
        if not isinstance(value, dict):
            self._expected("a mapping; write `key: value` lines", at)
            return {}
        if shape == "{any}":
            return _without_nulls(value)
        if shape.startswith("{"):
            return {key: self.check(item, shape[1:-1], (*at, key)) for key, item in value.items()}
        return self._object(value, shape, at)

    def _scalar(self, value: Any, shape: str, at: Location) -> Any:
        normal = _normal_scalar(value, shape)
        if normal is None:
            empty = value is None and shape == "text"
            self._expected('text; write "" for none' if empty else _EXPECTED[shape], at)
        return normal

    def _object(self, value: Manifest, type_name: str, at: Location) -> Manifest:
        fields = self.types[type_name]
        normal = {}
        explained = set()  # missing only because of a fault that is already noted
        for key, item in value.items():
            if item is None:
                continue
            if key not in fields:
                explained.add(self._unknown(key, type_name, (*at, key)))
            normal[key] = self.check(item, fields.get(key, "any").rstrip("!"), (*at, key))
            if not normal[key] and (type_name, key) in _SAME_WHEN_EMPTY:
                del normal[key]
        for key, shape in fields.items():
            if shape.endswith("!") and value.get(key) in (None, "", []) and key not in explained:
                self.faults.append(((*at, key), f"{_name(at)} has no `{key}`; add it"))
        return normal

    def _unknown(self, key: str, type_name: str, at: Location) -> str | None:
        """Notes a key that is surely a mistake, and returns the field that it stands for."""
        for where, keys in _MISPLACED.get(type_name, {}).items():
            if key in keys.split():
                self.faults.append((at, f"`{key}` is at the wrong level; move it {where}"))
                return "spec" if where == "under `spec`" else None
        if meant := near_miss(key, list(self.types[type_name])):
            self.faults.append((at, f"unknown field {key!r}; did you mean `{meant}`?"))
        return meant

    def _expected(self, what: str, at: Location) -> None:
        self.faults.append((at, f"{_name(at)} must be {what}"))


def near_miss(key: str, known: list[str]) -> str | None:
    """The known field that `key` misspells. Strict: `nodeAffinity` is no slip for `podAffinity`."""
    letters = re.sub(r"[-_ ]", "", key).lower()
    return next((name for name in known if _misspells(letters, name.lower())), None)


def _misspells(letters: str, name: str) -> bool:
    slips = 0 if len(name) < 3 else 1 if len(name) < 13 else 2
    if abs(len(letters) - len(name)) > slips:
        return False
    edits = SequenceMatcher(None, letters, name).get_opcodes()
    changed = sum(max(b - a, d - c) for verb, a, b, c, d in edits if verb != "equal")
    return changed <= slips or sorted(letters) == sorted(name)


def _normal_scalar(value: Any, shape: str) -> Any:
    """None where `value` does not have the shape."""
    match shape, value:
        case "flag", bool():
            return value
        case _, bool():
            return None
        case "integer" | "port", str() if _WHOLE_NUMBER.fullmatch(value):
            return int(value)
        case ("integer" | "port", int()) | ("text" | "port", str()):
            return value
        case "quantity", str() | int() | float():
            text = value if isinstance(value, str) else f"{Decimal(repr(value)):f}"
            amount = parse_quantity(text)
            return text if amount is not None and amount >= 0 else None
    return None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _name(at: Location) -> str:
    if not at:
        return "the template"
    return f"this item of {_name(at[:-1])}" if isinstance(at[-1], int) else f"`{at[-1]}`"


def _broken_rules(template: Manifest) -> list[tuple[Location, str]]:
    faults: list[tuple[Location, str]] = [
        (
            ("metadata", "labels", label),
            f"labels that start with {GROUP}/ are set for you; remove it",
        )
        for label in dig(template, "metadata", "labels", default={})
        if label.startswith(f"{GROUP}/")
    ]
    if dig(template, "spec", "activeDeadlineSeconds"):
        message = "a service's pods have no deadline; remove `activeDeadlineSeconds`"
        faults.append((("spec", "activeDeadlineSeconds"), message))
    if dig(template, "spec", "restartPolicy", default="Always") != "Always":
        message = "a service's pods always restart; remove `restartPolicy`, or write Always"
        faults.append((("spec", "restartPolicy"), message))
    return faults
