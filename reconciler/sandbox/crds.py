"""Minimal definitions of the routers' kinds: they accept any field, and fill in defaults."""

from typing import NamedTuple

from reconciler.core.objects import Manifest

GATEWAY_API = "gateway.networking.k8s.io"
ISTIO = "networking.istio.io"
TRAEFIK = "traefik.io"
INFERENCE = "inference.networking.k8s.io"

# Defaults by path under `spec`, as Gateway API 1.5 has them. `[]` stands for a list's items.
_ANY_PATH = {"type": "PathPrefix", "value": "/"}
_ROUTE = {
    "parentRefs.[].group": GATEWAY_API,
    "parentRefs.[].kind": "Gateway",
    "rules.[].backendRefs.[].group": "",
    "rules.[].backendRefs.[].kind": "Service",
    "rules.[].backendRefs.[].weight": 1,
}
_HEADERS = {"rules.[].matches.[].headers.[].type": "Exact"}
_GRPC_ROUTE = {**_ROUTE, **_HEADERS, "rules.[].matches.[].method.type": "Exact"}
_HTTP_ROUTE = {
    **_ROUTE,
    **_HEADERS,
    "rules": [{"matches": [{"path": _ANY_PATH}]}],
    "rules.[].matches": [{"path": _ANY_PATH}],
    "rules.[].matches.[].path": _ANY_PATH,
    "rules.[].matches.[].path.type": "PathPrefix",
    "rules.[].matches.[].path.value": "/",
    "rules.[].matches.[].queryParams.[].type": "Exact",
}
_GATEWAY = {
    "listeners.[].allowedRoutes": {"namespaces": {"from": "Same"}},
    "listeners.[].allowedRoutes.namespaces": {"from": "Same"},
    "listeners.[].allowedRoutes.namespaces.from": "Same",
    "listeners.[].allowedRoutes.kinds.[].group": GATEWAY_API,
}

_POOL = {
    "endpointPickerRef.group": "",
    "endpointPickerRef.kind": "Service",
    "endpointPickerRef.failureMode": "FailClose",
}

# Traefik reads none of its kinds until it can list them all.
_TRAEFIK_KINDS = (
    *("IngressRoute", "IngressRouteTCP", "IngressRouteUDP", "Middleware", "MiddlewareTCP"),
    *("ServersTransport", "ServersTransportTCP", "TLSOption", "TLSStore", "TraefikService"),
)


class _Kind(NamedTuple):
    group: str
    name: str
    plural: str
    versions: tuple[str, ...]  # the first is stored
    defaults: Manifest
    scope: str = "Namespaced"


_KINDS = (
    _Kind(GATEWAY_API, "GatewayClass", "gatewayclasses", ("v1",), {}, "Cluster"),
    _Kind(GATEWAY_API, "Gateway", "gateways", ("v1",), _GATEWAY),
    _Kind(GATEWAY_API, "HTTPRoute", "httproutes", ("v1", "v1beta1"), _HTTP_ROUTE),
    _Kind(GATEWAY_API, "GRPCRoute", "grpcroutes", ("v1",), _GRPC_ROUTE),
    _Kind(GATEWAY_API, "TLSRoute", "tlsroutes", ("v1",), _ROUTE),
    _Kind(GATEWAY_API, "ReferenceGrant", "referencegrants", ("v1", "v1beta1"), {}),
    _Kind(GATEWAY_API, "BackendTLSPolicy", "backendtlspolicies", ("v1",), {}),
    _Kind(INFERENCE, "InferencePool", "inferencepools", ("v1",), _POOL),
    _Kind(ISTIO, "VirtualService", "virtualservices", ("v1", "v1beta1", "v1alpha3"), {}),
    _Kind(ISTIO, "DestinationRule", "destinationrules", ("v1", "v1beta1", "v1alpha3"), {}),
    *(_Kind(TRAEFIK, name, f"{name.lower()}s", ("v1alpha1",), {}) for name in _TRAEFIK_KINDS),
)

_TYPES = {str: "string", int: "integer"}


def definitions() -> list[Manifest]:
    return [_definition(kind) for kind in _KINDS]


def _definition(kind: _Kind) -> Manifest:
    schema = _open_object()
    for path, default in kind.defaults.items():
        _add_default(schema, ["spec", *path.split(".")], default)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{kind.group}",
            # The server refuses a definition in a k8s.io group that is silent about this.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
        },
        "spec": {
            "group": kind.group,
            "scope": kind.scope,
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == kind.versions[0],
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema},
                }
                for version in kind.versions
            ],
        },
    }


def _add_default(schema: Manifest, path: list[str], default: object) -> None:
    for key in path:
        if key == "[]":
            _retype(schema, "array")
            schema = schema.setdefault("items", _open_object())
        else:
            schema = schema.setdefault("properties", {}).setdefault(key, _open_object())
    if type(default) in _TYPES:
        _retype(schema, _TYPES[type(default)])
    schema["default"] = default


def _open_object() -> Manifest:
    return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def _retype(schema: Manifest, name: str) -> None:
    schema["type"] = name
    schema.pop("x-kubernetes-preserve-unknown-fields", None)
