"""What the diff knows of Kubernetes' fields. It goes by names, so it needs no cluster."""

from typing import Any, NamedTuple, Self

from reconciler.core.objects import Manifest, dig


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Any group without a dot is built in too. Other groups under k8s.io are custom resources.
_BUILT_IN_GROUPS = frozenset(
    f"{name}.k8s.io"
    for name in _names("""
        admissionregistration apiextensions apiregistration certificates coordination discovery
        events flowcontrol.apiserver networking node rbac.authorization resource scheduling storage
    """)
)
_TEXT_MAPS = _names("""
    annotations binaryData data labels matchLabels nodeSelector options parameters volumeAttributes
""")
_QUANTITY_MAPS = _names("capacity hard limits overhead podFixed requests")
_LIMIT_RANGE_MAPS = _names("default defaultRequest max maxLimitRequestRatio min")
# Maps whose entries stand alone, so that what others put there still makes sense without ours.
_SHARED_MAPS = (
    _TEXT_MAPS
    | _QUANTITY_MAPS
    | _names("affinity lifecycle metadata resources securityContext spec template")
)
# The server stores the zero of these, and reads their absence as something else.
_ZERO_IS_STORED = _names("""
    additionalProperties allowPrivilegeEscalation allocateLoadBalancerNodePorts attachRequired
    automountServiceAccountToken backoffLimit backoffLimitPerIndex completions default defaultMode
    enableServiceLinks failedJobsHistoryLimit fsGroup hostUsers maximum maxItems maxLength maxSurge
    maxUnavailable minAvailable minimum minReplicas mode parallelism privileged
    readOnlyRootFilesystem replicas revisionHistoryLimit runAsGroup runAsNonRoot runAsUser
    stabilizationWindowSeconds startingDeadlineSeconds storageClassName successfulJobsHistoryLimit
    terminationGracePeriodSeconds tolerationSeconds ttlSecondsAfterFinished weight
""")
# Left empty, these are filled in by the server or by a controller.
_FILLED_IN = _names("""
    apiGroup caBundle clusterIP clusterIPs concurrencyPolicy dnsPolicy externalTrafficPolicy
    failureThreshold healthCheckNodePort imagePullPolicy ipFamilies nodeName nodePort periodSeconds
    podManagementPolicy protocol restartPolicy schedulerName scheme serviceAccount sessionAffinity
    successThreshold targetPort terminationMessagePath terminationMessagePolicy timeoutSeconds
    type volumeName
""")
_LIST_KEYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(
        _names("""
            containers env ephemeralContainers imagePullSecrets initContainers resourceClaims
            schedulingGates volumes
        """),
        ("name",),
    ),
    "hostAliases": ("ip",),
    "ownerReferences": ("uid",),
    "readinessGates": ("conditionType",),
    "topologySpreadConstraints": ("topologyKey", "whenUnsatisfiable"),
    "volumeDevices": ("devicePath",),
    "volumeMounts": ("mountPath",),
}
_LIST_KEYS_BY_KIND: dict[tuple[str, ...], tuple[str, ...]] = {
    ("MutatingWebhookConfiguration", "webhooks"): ("name",),
    ("Pod", "spec", "tolerations"): ("key", "effect"),
    ("Service", "spec", "ports"): ("port", "protocol"),
    ("ServiceAccount", "secrets"): ("name",),
    ("ValidatingWebhookConfiguration", "webhooks"): ("name",),
}
_HANDLERS = _names("exec grpc httpGet sleep tcpSocket")
_ONE_OF = {
    **dict.fromkeys(
        _names("livenessProbe postStart preStop readinessProbe startupProbe"), _HANDLERS
    ),
    "env": _names("value valueFrom"),
    "valueFrom": _names("configMapKeyRef fieldRef fileKeyRef resourceFieldRef secretKeyRef"),
}


class Field(NamedTuple):
    """A place in an object. The items of a list share the list's place."""

    built_in: bool
    path: tuple[str, ...]  # the kind, then the names of the fields

    @classmethod
    def root(cls, manifest: Manifest) -> Self:
        group = manifest["apiVersion"].rpartition("/")[0]
        return cls("." not in group or group in _BUILT_IN_GROUPS, (manifest["kind"],))

    def child(self, name: str) -> "Field":
        is_object_metadata = len(self.path) == 1 and name == "metadata"
        # Its webhook writes a LeaderWorkerSet's templates back as Kubernetes' own types.
        is_pod = self.name == "leaderWorkerTemplate" and name in (
            "leaderTemplate",
            "workerTemplate",
        )
        return Field(self.built_in or is_object_metadata or is_pod, (*self.path, name))

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def parent(self) -> str:
        return self.path[-2]

    @property
    def is_service_selector(self) -> bool:
        return self.built_in and self.path == ("Service", "spec", "selector")

    @property
    def is_config_data(self) -> bool:
        is_config = self.built_in and self.path[0] in ("ConfigMap", "Secret")
        return is_config and self.path[1:] in (("data",), ("binaryData",))

    @property
    def is_shared_map(self) -> bool:
        return self.name in _SHARED_MAPS

    @property
    def is_quantity(self) -> bool:
        if self._is_free_text:
            return False
        if not self.built_in:
            return self.path[-3:-1] in (("resources", "limits"), ("resources", "requests"))
        return (
            self.parent in _QUANTITY_MAPS
            or self.name in ("averageValue", "divisor", "sizeLimit")
            or self.path[-2:] == ("target", "value")
            or (self.path[0] == "LimitRange" and self.parent in _LIMIT_RANGE_MAPS)
        )

    @property
    def _is_free_text(self) -> bool:
        return self.parent in _TEXT_MAPS or self.parent in ("selector", "stringData")

    def means_unset(self, value: Any) -> bool:
        """Whether writing `value` is the same as leaving the field to the cluster."""
        if not self.built_in:
            return False
        if value is None:
            return True
        return not value and self.name in _FILLED_IN and not self._is_free_text

    def omits(self, value: Any) -> bool:
        """Whether the server takes `value` and then leaves the field out of its replies."""
        if value or not self.built_in or self._is_free_text:
            return False
        if isinstance(value, dict):
            is_map = self.name in _TEXT_MAPS or self.name in _QUANTITY_MAPS
            return is_map or self.name == "properties" or self.is_service_selector
        return self.name not in _ZERO_IS_STORED and not self.is_quantity

    def item_key(self, item: Any) -> str | None:
        """What identifies `item` in this list, if others may add items to it."""
        if self.path[1:] == ("metadata", "finalizers"):
            return str(item)
        names = _LIST_KEYS.get(self.name)
        if self.name == "ports" and self.parent in ("containers", "initContainers"):
            names = ("containerPort", "protocol")
        elif self.built_in:
            names = _LIST_KEYS_BY_KIND.get(self.path, names)
        if names is None or not isinstance(dig(item, names[0]), str | int):
            return None
        return "/".join(
            str(item.get(name) or ("TCP" if name == "protocol" else "")) for name in names
        )

    def by_key(self, items: list[Any]) -> dict[str, Any] | None:
        """The items by their keys, or None for a list that is ours whole."""
        if not items:
            return {} if self.item_key(_ANY_ITEM) else None
        keyed = {key: item for item in items if (key := self.item_key(item)) is not None}
        return keyed if len(keyed) == len(items) else None

    def clashes(self, theirs: Any, ours: list[Any]) -> bool:
        """Whether the server would refuse a list that has their item beside ours."""
        if self.name != "ports" or not ours:
            return False
        name, names = dig(theirs, "name"), [item.get("name") for item in ours]
        if self.parent == "spec" and not (name and all(names)):
            return True  # only a Service's sole port may go without a name
        return bool(name) and name in names

    def ruled_out(self, desired: Manifest, live: Manifest) -> set[str]:
        """The fields of `live` that cannot stand beside those of `desired`."""
        choices: frozenset[str] = _ONE_OF.get(self.name, frozenset())
        if self.name == "volumes" and self.built_in:
            choices = frozenset(desired.keys() | live.keys()) - {"name"}
        if not choices.isdisjoint(desired):
            return (live.keys() & choices) - desired.keys()
        if self.built_in and self.name in ("strategy", "updateStrategy"):
            if desired.get("type", "RollingUpdate") != "RollingUpdate":
                return {"rollingUpdate"} - desired.keys()
            if "rollingUpdate" in desired and live.get("type") != "RollingUpdate":
                return {"type"} - desired.keys()
        return set()


_ANY_ITEM = {
    names[0]: "any"
    for names in (*_LIST_KEYS.values(), *_LIST_KEYS_BY_KIND.values(), ("containerPort",))
}
