"""Whose a live object is, by its labels and annotations."""

from reconciler.core import labels
from reconciler.core.names import part_name
from reconciler.core.objects import Manifest, ObjectKey, ServiceKey, dig

MANAGED_BY = {"endpointslice.kubernetes.io/managed-by": labels.GROUP}


def service_of(manifest: Manifest) -> ServiceKey | None:
    name = dig(manifest, "metadata", "labels", labels.SERVICE)
    return ServiceKey(manifest["metadata"].get("namespace", ""), name) if name else None


def is_applied(manifest: Manifest) -> bool:
    """We wrote it. Kubernetes copies our labels to pods and endpoints, but those are not ours."""
    owners = dig(manifest, "metadata", "ownerReferences", default=[])
    stamped = dig(manifest, "metadata", "annotations", labels.APPLIED)
    return bool(stamped) and not any(owner.get("controller") for owner in owners)


def job_of_receipt(live: Manifest) -> ObjectKey | None:
    """The plain Job whose start this ConfigMap records."""
    name = (
        live["kind"] == "ConfigMap"
        and dig(live, "metadata", "annotations", labels.JOB)
        and dig(live, "data", "job")
    )
    return ObjectKey("batch", "Job", live["metadata"]["namespace"], name) if name else None


def revision_of(manifest: Manifest) -> str:
    return str(dig(manifest, "metadata", "labels", labels.REVISION, default=""))


def role_of(manifest: Manifest) -> str:
    return str(dig(manifest, "metadata", "labels", labels.ROLE, default=""))


def part_of(manifest: Manifest) -> str:
    """Which workload of its service it belongs to."""
    return part_name(revision_of(manifest), role_of(manifest))


def takes_requests(pod: Manifest) -> bool:
    """From the service's own Services and routes. Of a pod or a pod template."""
    return not role_of(pod) or labels.SERVES in pod["metadata"]["labels"]


def controller_of(live: Manifest) -> str:
    owners = dig(live, "metadata", "ownerReferences", default=[])
    return next((f"{x['kind']} {x['name']}" for x in owners if x.get("controller")), "")
