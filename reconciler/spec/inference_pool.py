"""An InferencePool and its endpoint picker, of which each revision of a service gets a copy."""

from collections.abc import Iterator

from reconciler.core.objects import Manifest, ObjectKey, dig, mappings
from reconciler.spec.schema import Model

POOL_GROUP, POOL_KIND = "inference.networking.k8s.io", "InferencePool"
POOL_API_VERSION = f"{POOL_GROUP}/v1"
POOL_FLAG = "--pool-name"


class PoolRef(Model):
    """The names by which the user's routes and policies know the pool and its picker."""

    name: str
    picker: str  # its Service, and the Deployment behind that
    port: int  # the service's own, which a route's backend stands for when it names the pool

    def keys(self, namespace: str) -> tuple[ObjectKey, ...]:
        return pool_key(namespace, self.name), *picker_keys(namespace, self.picker)


class InferencePool(Model):
    """Part of a revision. Each object has only its `metadata` and its `spec`."""

    pool: Manifest
    picker_service: Manifest
    picker: Manifest

    @property
    def names(self) -> tuple[str, str]:
        return self.pool["metadata"]["name"], self.picker["metadata"]["name"]

    @property
    def target_ports(self) -> list[int]:
        return [each["number"] for each in self.pool["spec"]["targetPorts"]]

    @property
    def picker_template(self) -> Manifest:
        template: Manifest = self.picker["spec"]["template"]
        return template

    @property
    def fails_open(self) -> bool:
        """Without its picker, the gateway chooses a pod by itself."""
        return bool(dig(self.pool, "spec", "endpointPickerRef", "failureMode") == "FailOpen")


def pool_key(namespace: str, name: str) -> ObjectKey:
    return ObjectKey(POOL_GROUP, POOL_KIND, namespace, name)


def picker_keys(namespace: str, name: str) -> tuple[ObjectKey, ObjectKey]:
    service = ObjectKey("", "Service", namespace, name)
    return service, ObjectKey("apps", "Deployment", namespace, name)


def names_a_pool(reference: Manifest, namespace: str) -> bool:
    is_local = reference.get("namespace") in (None, "", namespace)
    return is_local and (reference.get("group"), reference.get("kind")) == (POOL_GROUP, POOL_KIND)


def pool_arguments(template: Manifest) -> Iterator[tuple[list[str], int, str]]:
    """Where a picker is told its pool: a list, an index, and what stands before the name there."""
    for container in template["spec"]["containers"]:
        for words in (container.get("command", []), container.get("args", [])):
            for index, word in enumerate(words):
                flag, equals, _ = word.partition("=")
                if flag not in (POOL_FLAG, POOL_FLAG[1:]):  # Go's flags take one dash as well
                    continue
                if equals:
                    yield words, index, flag + equals
                elif index + 1 < len(words):
                    yield words, index + 1, ""


def route_backends(route: Manifest) -> Iterator[list[Manifest]]:
    """Each rule's own list. Only an HTTPRoute can lead to a pool."""
    for rule in mappings(dig(route, "spec", "rules")) if route["kind"] == "HTTPRoute" else ():
        yield mappings(rule.get("backendRefs"))


def pools_named_by(route: Manifest, namespace: str) -> set[str]:
    backends = (each for rule in route_backends(route) for each in rule)
    return {str(each.get("name")) for each in backends if names_a_pool(each, namespace)}
