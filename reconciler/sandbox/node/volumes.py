"""A pod's volumes, as folders that are filled once, before its first container starts.

A volume that outlasts the pod is a link to a folder elsewhere in the sandbox's own.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

from reconciler.core.objects import Manifest, dig
from reconciler.sandbox.folder import SandboxFolder
from reconciler.sandbox.node.environment import ConfigError, Lookup, data_of, expand, field_of
from reconciler.sandbox.node.mounts import Mount

_TOKEN = "kube-api-access-"  # admission adds this volume to every pod, but no pod reaches the API
_LASTING = {"persistentVolumeClaim", "hostPath"}
_WRITABLE = {"emptyDir", *_LASTING}


def write_volumes(pod: Manifest, folder: Path, sandbox: SandboxFolder, lookup: Lookup) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, volume in _volumes(pod).items():
        kind = _kind(volume)
        if kind in _LASTING:
            (folder / name).symlink_to(_lasting(pod, volume, sandbox, lookup))
            continue
        (folder / name).mkdir(exist_ok=True)
        default_mode = volume[kind].get("defaultMode")
        for item, content in _files(pod, kind, volume[kind], lookup):
            file = folder / name / item["path"]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)  # an earlier try may have left it read-only
            file.write_bytes(content)
            file.chmod(item.get("mode", default_mode))


def volume_mounts(
    pod: Manifest, container: Manifest, folder: Path, variables: Mapping[str, str]
) -> Iterator[Mount]:
    volumes = _volumes(pod)
    for mount in container.get("volumeMounts", []):
        if volume := volumes.get(mount["name"]):
            part = mount.get("subPath") or expand(mount.get("subPathExpr", ""), variables)
            if Path(part).is_absolute() or ".." in Path(part).parts:
                raise ConfigError(f'subPath "{part}" leads out of the volume "{mount["name"]}"')
            source = folder / mount["name"] / part
            if not source.exists():
                source.mkdir(parents=True, exist_ok=True)
            kind = _kind(volume)
            read_only = mount.get("readOnly") or volume[kind].get("readOnly")
            yield Mount(source, Path(mount["mountPath"]), read_only or kind not in _WRITABLE)


def _kind(volume: Manifest) -> str:
    [kind] = volume.keys() - {"name"}
    return kind


def _lasting(pod: Manifest, volume: Manifest, sandbox: SandboxFolder, lookup: Lookup) -> Path:
    """The folder or file behind a claim or a hostPath. It is made if it is not there."""
    if on_host := volume.get("hostPath"):
        path = sandbox.host_path(pod["spec"]["nodeName"], on_host["path"])
    else:
        namespace, name = pod["metadata"]["namespace"], volume["persistentVolumeClaim"]["claimName"]
        claim = lookup(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}")
        if dig(claim, "status", "phase") != "Bound":
            raise ConfigError(f'persistentvolumeclaim "{name}" is not bound')
        path = sandbox.volume(dig(claim, "spec", "volumeName"))
    if dig(on_host, "type") in ("File", "FileOrCreate"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    elif not path.is_file():
        path.mkdir(parents=True, exist_ok=True)
    return path


def _volumes(pod: Manifest) -> dict[str, Manifest]:
    volumes = pod["spec"].get("volumes", [])
    return {each["name"]: each for each in volumes if not each["name"].startswith(_TOKEN)}


def _files(
    pod: Manifest, kind: str, source: Manifest, lookup: Lookup
) -> Iterator[tuple[Manifest, bytes]]:
    if kind in ("configMap", "secret"):
        reference = {"name": source.get("secretName"), **source}
        data = data_of(pod, kind, reference, lookup)
        for item in source.get("items") or [{"key": key, "path": key} for key in data]:
            if item["key"] in data:
                yield item, data[item["key"]]
            elif not source.get("optional"):
                raise ConfigError(f'{kind.lower()} "{reference["name"]}" has no key {item["key"]}')
    elif kind == "downwardAPI":
        for item in source.get("items", []):
            if "fieldRef" not in item:
                raise ConfigError(f"the sandbox cannot fill {item['path']} from a resourceFieldRef")
            yield item, field_of(pod, item["fieldRef"]["fieldPath"]).encode()
    elif kind == "projected":
        for part in source.get("sources", []):
            for inner_kind, inner in part.items():
                yield from _files(pod, inner_kind, inner, lookup)
    elif kind != "emptyDir":
        raise ConfigError(f"the sandbox has no {kind} volumes")
