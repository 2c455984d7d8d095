"""A kind of object, and where the API server keeps it."""

from dataclasses import dataclass
from urllib.parse import quote

from reconciler.kube.errors import Refused


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def collection_path(self, namespace: str = "") -> str:
        scope = f"/namespaces/{_segment(namespace)}" if self.namespaced and namespace else ""
        return f"{version_path(self.api_version)}{scope}/{self.plural}"

    def object_path(self, namespace: str, name: str, subresource: str = "") -> str:
        path = f"{self.collection_path(namespace)}/{_segment(name)}"
        return f"{path}/{_segment(subresource)}" if subresource else path


NAMESPACES = Resource("v1", "Namespace", "namespaces", namespaced=False)
SECRETS = Resource("v1", "Secret", "secrets", namespaced=True)
LEASES = Resource("coordination.k8s.io/v1", "Lease", "leases", namespaced=True)


def version_path(api_version: str) -> str:
    group, _, version = api_version.rpartition("/")
    return f"/apis/{_segment(group)}/{_segment(version)}" if group else f"/api/{_segment(version)}"


def _segment(name: str) -> str:
    if name in ("", ".", ".."):  # quoting leaves these as they are, and they name another path
        raise Refused(f"{name!r} is not a valid name", 400)
    return quote(name, safe="")
