"""Which of the keys that an encrypted file names the controller may ask for. Pure.

`sops` would send the controller's credentials to whatever address a file gives. So it gets a `sops`
section that is made anew, from only those keys whose address is the operator's or a cloud's own.
"""

import re
from typing import Any, NamedTuple

from reconciler.core.objects import Manifest

_REGION = r"[a-z]{2,4}(-[a-z]+)+-\d+"
_NAME = r"\w[\w.-]*"
_AZURE = r"(vault|managedhsm)\.(azure\.net|azure\.cn|usgovcloudapi\.net)"
# For each service, the fields that become part of a URL.
_SERVICES: dict[str, dict[str, str]] = {
    "age": {},
    "pgp": {},
    "kms": {"arn": rf"arn:aws[a-z-]*:kms:{_REGION}:\d+:(key|alias)/[\w/-]+"},
    "gcp_kms": {},
    "azure_kv": {"vault_url": rf"https://[A-Za-z0-9-]+\.{_AZURE}(:443)?/?"},
    "hckms": {"key_id": rf"{_REGION}:[\w-]+"},
    "hc_vault": {"engine_path": rf"{_NAME}(/{_NAME})*/?", "key_name": _NAME},
}
_RULES = ("encrypted_regex", "encrypted_suffix", "unencrypted_regex", "unencrypted_suffix")
_FIELD = re.compile("[a-z_]+")  # sops ignores case, so another spelling would go unchecked


class Permitted(NamedTuple):
    metadata: Manifest
    services: tuple[str, ...]  # that will be asked
    left_out: tuple[str, ...]


def permitted(metadata: Manifest, vault_address: str) -> Permitted:
    asked, left_out = set(), set()

    def keys_of(group: Any) -> Manifest:
        kept: Manifest = {}
        for service in _SERVICES:
            keys = group.get(service) if isinstance(group, dict) else None
            for key in keys if isinstance(keys, list) else ():
                if _is_permitted(service, key, vault_address):
                    kept.setdefault(service, []).append(key)
                    asked.add(service)
                else:
                    left_out.add(service)
        return kept

    made = keys_of(metadata)
    if isinstance(groups := metadata.get("key_groups"), list) and groups:
        made["key_groups"] = list(map(keys_of, groups))
    if re.fullmatch("[0-9]{1,3}", threshold := str(metadata.get("shamir_threshold"))):
        made["shamir_threshold"] = int(threshold)
    for name in ("lastmodified", "mac", "version", *_RULES):
        if isinstance(metadata.get(name), str):
            made[name] = metadata[name]
    return Permitted(made, tuple(sorted(asked)), tuple(sorted(left_out)))


def _is_permitted(service: str, key: Any, vault_address: str) -> bool:
    if not (isinstance(key, dict) and all(map(_FIELD.fullmatch, key))):
        return False
    if service == "hc_vault":
        named = str(key.get("vault_address")).rstrip("/")
        if not vault_address or named != vault_address.rstrip("/"):
            return False
    rules = _SERVICES[service].items()
    return all(re.fullmatch(rule, str(key.get(name, "")), re.ASCII) for name, rule in rules)
