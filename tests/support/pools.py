"""An InferencePool with its endpoint picker and a route, as the upstream chart makes them."""

from tests.support.documents import document

POOL = {"group": "inference.networking.k8s.io", "kind": "InferencePool"}


def pool(namespace="shop", **spec):
    defaults = {
        "selector": {"matchLabels": {"app": "llama"}},
        "targetPorts": [{"number": 8080}],
        "endpointPickerRef": {"name": "llama-epp", "port": {"number": 9002}},
    }
    version = f"{POOL['group']}/v1"
    return document(version, "InferencePool", "llama", namespace, spec=defaults | spec)


def picker(namespace="shop", **container):
    """Its Service and its Deployment."""
    labels = {"inferencepool": "llama-epp"}
    defaults = {
        "name": "epp",
        "image": "sandbox.local/app:v1",
        "args": ["--pool-name", "llama", "--pool-namespace", namespace],
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": 8080}},
    }
    template = {"metadata": {"labels": labels}, "spec": {"containers": [defaults | container]}}
    service = {"selector": labels, "ports": [{"name": "grpc", "port": 9002, "targetPort": 8080}]}
    deployment = {"selector": {"matchLabels": labels}, "template": template}
    return [
        document("v1", "Service", "llama-epp", namespace, spec=service),
        document("apps/v1", "Deployment", "llama-epp", namespace, spec=deployment),
    ]


def pool_route(namespace="shop", **spec):
    spec = {"rules": [{"backendRefs": [POOL | {"name": "llama"}]}]} | spec
    return document("gateway.networking.k8s.io/v1", "HTTPRoute", "chat", namespace, spec=spec)


def picker_rule(namespace="shop"):
    host = f"llama-epp.{namespace}.svc.cluster.local"
    spec = {"host": host, "trafficPolicy": {"tls": {"mode": "SIMPLE"}}}
    return document("networking.istio.io/v1", "DestinationRule", "tls", namespace, spec=spec)
