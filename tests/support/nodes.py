"""Nodes that join and leave, and the two halves of `kubectl drain`."""

import secrets
from contextlib import contextmanager

from reconciler.sandbox.addresses import NODE_ADDRESS
from reconciler.sandbox.node.node import ready_node

_RESERVED = "sandbox.local/reserved-for"


@contextmanager
def added_node(api, *, labels=None, gpus=0, reserved_for=None):
    """A new node's name. The node is deleted afterwards, and its pods end with it.

    A node that is `reserved_for` a namespace takes only pods whose spec has `on_nodes_of` that
    namespace. Any other takes the pods of all tests, so a test that adds one is marked `alone`.
    """
    name = f"added-{secrets.token_hex(4)}"
    node = ready_node(name, NODE_ADDRESS, {"nvidia.com/gpu": str(gpus)})
    node["metadata"]["labels"] |= labels or {}
    if reserved_for:
        node["metadata"]["labels"][_RESERVED] = reserved_for
        taint = {"key": _RESERVED, "value": reserved_for, "effect": "NoSchedule"}
        node["spec"] = {"taints": [taint]}
    api.create("/api/v1/nodes", node)
    try:
        yield name
    finally:
        api.delete(f"/api/v1/nodes/{name}")


def on_nodes_of(namespace):
    """The fields of a pod's spec that keep it to the nodes reserved for `namespace`."""
    return {
        "nodeSelector": {_RESERVED: namespace},
        "tolerations": [{"key": _RESERVED, "value": namespace}],
    }


@contextmanager
def cordoned(api, node):
    """All tests share the nodes, so one that uses this is marked `alone`."""
    api.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}})
    try:
        yield
    finally:
        api.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": False}})


def evict(api, pod):
    """Raises ApiError with status 429 if a PodDisruptionBudget does not allow it yet."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    api.create(f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", eviction)
