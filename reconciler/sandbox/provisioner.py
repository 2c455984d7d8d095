"""A stand-in for a storage driver: it makes a volume for each claim of the default StorageClass.

Kubernetes binds the two. A volume is a folder in the sandbox's own, which every node mounts.
"""

import shutil

from reconciler.core.objects import Manifest, dig
from reconciler.sandbox.api import SandboxApi
from reconciler.sandbox.folder import SandboxFolder
from reconciler.sandbox.informer import handle_changes

_NAME = "sandbox.local/folders"
_VOLUMES = "/api/v1/persistentvolumes"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_ASKED_OF = "volume.kubernetes.io/storage-provisioner"  # the binder sets it on a claim
_DEFAULT_CLASS = {
    "metadata": {
        "name": "standard",
        "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
    },
    "provisioner": _NAME,
}


def start_provisioner(api: SandboxApi, folder: SandboxFolder) -> None:
    def provision(claim: Manifest) -> None:
        is_ours = dig(claim, "metadata", "annotations", _ASKED_OF) == _NAME
        if is_ours and not claim["spec"].get("volumeName"):
            volume = _volume_for(claim, folder)
            if not api.get(f"{_VOLUMES}/{volume['metadata']['name']}"):
                api.create(_VOLUMES, volume)

    def reclaim(volume: Manifest) -> None:
        if (
            dig(volume, "metadata", "annotations", _PROVISIONED_BY) == _NAME
            and dig(volume, "status", "phase") == "Released"
            and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        ):
            shutil.rmtree(folder.volume(volume["metadata"]["name"]), ignore_errors=True)
            api.delete(f"{_VOLUMES}/{volume['metadata']['name']}")

    api.create("/apis/storage.k8s.io/v1/storageclasses", _DEFAULT_CLASS)
    handle_changes(api, "/api/v1/persistentvolumeclaims", provision)
    handle_changes(api, _VOLUMES, reclaim)


def _volume_for(claim: Manifest, folder: SandboxFolder) -> Manifest:
    name, asked = f"pvc-{claim['metadata']['uid']}", claim["spec"]
    return {
        "metadata": {"name": name, "annotations": {_PROVISIONED_BY: _NAME}},
        "spec": {
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "storageClassName": asked["storageClassName"],
            "accessModes": asked["accessModes"],
            "capacity": {"storage": asked["resources"]["requests"]["storage"]},
            "persistentVolumeReclaimPolicy": "Delete",
            "hostPath": {"path": str(folder.volume(name))},
        },
    }
