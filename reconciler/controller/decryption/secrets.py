"""Puts plain text in the place of a Secret's ciphertext, and says what must wait without it."""

import base64
import json
from collections.abc import Iterator, Mapping
from typing import Any

import structlog

from reconciler.controller.decryption.sops import Sops
from reconciler.core.names import config_copy_name
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.declarations.entry import Entry
from reconciler.declarations.service import Declared
from reconciler.kube.cache import Cache
from reconciler.kube.errors import Refused
from reconciler.repository.repository import Repository
from reconciler.spec.sops import Ciphertext, has_ciphertext

log = structlog.get_logger()


class CannotDecrypt(Refused):
    def __init__(self, subject: str, cause: str) -> None:
        super().__init__(f"{subject} cannot be decrypted: {cause}", 424)


class EncryptedSecrets:
    def __init__(self, owned: Cache) -> None:
        self._owned = owned
        self._sops = Sops()
        self._config: Mapping[ObjectKey, Entry] = {}
        self._encrypted: dict[ObjectKey, Entry] = {}  # among that

    def close(self) -> None:
        self._sops.close()

    async def plain(self, content: Manifest, subject: str) -> Manifest:
        """A Secret's content, or a copy of a Secret, with its `data` as the cluster takes it."""
        if not has_ciphertext(content):
            return content
        data = dict(content["data"])
        for key, value in content["data"].items():
            if isinstance(value, Ciphertext):
                if (answer := await self._sops.decrypt(value.file)).failure:
                    raise CannotDecrypt(subject, answer.failure)
                if (encoded := _encoded(value, answer.plain)) is None:
                    advice = f"data.{key} must be base64: encode it, or move it to stringData"
                    raise CannotDecrypt(subject, advice)
                data[key] = encoded
        return content | {"data": data}

    async def copy_to_apply(self, copy: Manifest) -> Manifest:
        """A revision's copy never changes, so one that exists needs no key."""
        key = ObjectKey.of(copy)
        if not has_ciphertext(copy) or self._holds_all_keys(key, copy):
            return self.as_it_is(copy)
        return await self.plain(copy, str(key))

    async def object_to_apply(self, entry: Entry, *, dry_run: bool) -> Manifest:
        written = entry.document.value
        rest = {k: v for k, v in written.items() if k not in ("data", "stringData", "sops")}
        try:
            return rest | await self.plain(entry.content, _named(entry))
        except CannotDecrypt as error:
            if not dry_run:
                raise
            log.warning(f"{error}; so its encrypted values are not compared")
            return self.as_it_is(rest | entry.content)

    def as_it_is(self, secret: Manifest) -> Manifest:
        """With the cluster's values in the place of ciphertext, where it has them."""
        if not has_ciphertext(secret):
            return secret
        live = dig(self._owned.get(ObjectKey.of(secret)), "data", default={})
        data = secret["data"].items()
        return secret | {
            "data": {k: live.get(k, "") if isinstance(v, Ciphertext) else v for k, v in data}
        }

    async def require_for_service(self, repository: Repository, declared: Declared) -> None:
        """Raises unless each encrypted Secret that its pods read is in the cluster, or can be."""
        service = declared.service
        for entry in declared.config.values():
            if has_ciphertext(entry.content):
                name = config_copy_name(service.name, service.revision, entry.key.name)
                await self._require(entry, entry.key._replace(name=name))
        for entry in self._read_by(repository, service.namespace, service.pod_templates):
            if f"Secret/{entry.key.name}" not in declared.config:
                await self._require(entry, entry.key)

    async def require_for_object(self, repository: Repository, key: ObjectKey) -> None:
        for entry in self._read_by(repository, key.namespace, repository.objects[key]):
            await self._require(entry, entry.key)

    async def is_any_missing(self, repository: Repository, namespace: str) -> bool:
        """Then what waits for it still runs as before, perhaps on objects that have left Git."""
        try:
            for key, entry in self._encrypted_in(repository).items():
                if key.namespace == namespace:
                    await self._require(entry, key)
        except CannotDecrypt:
            return True
        return False

    async def _require(self, entry: Entry, applied_as: ObjectKey) -> None:
        if not self._holds_all_keys(applied_as, entry.content):
            await self.plain(entry.content, _named(entry))

    def _holds_all_keys(self, key: ObjectKey, content: Manifest) -> bool:
        return set(content["data"]) <= set(dig(self._owned.get(key), "data", default={}))

    def _encrypted_in(self, repository: Repository) -> dict[ObjectKey, Entry]:
        if repository.config is not self._config:
            self._config = repository.config
            self._encrypted = {k: x for k, x in self._config.items() if has_ciphertext(x.content)}
        return self._encrypted

    def _read_by(self, repository: Repository, namespace: str, value: object) -> list[Entry]:
        encrypted = self._encrypted_in(repository)
        names = sorted(set(_secret_names(value))) if encrypted else []
        keys = (ObjectKey("", "Secret", namespace, name) for name in names)
        return [encrypted[key] for key in keys if key in encrypted]


def _named(entry: Entry) -> str:
    return f"{entry.key} in {entry.document.path}"


def _encoded(value: Ciphertext, output: bytes) -> str | None:
    """None for what should be base64 already, and is not."""
    if not value.at:
        return base64.b64encode(output).decode()
    text: str = dig(json.loads(output), *value.at)
    if len(value.at) == 1:  # of an env file, in which Kustomize takes `\n` as it is written
        text = text.replace("\n", "\\n")
    elif value.at[0] == "data":
        try:
            return base64.b64encode(base64.b64decode("".join(text.split()), validate=True)).decode()
        except ValueError:
            return None
    return base64.b64encode(text.encode()).decode()


def _secret_names(value: Any) -> Iterator[str]:
    """As pods name them, at any depth, since any kind of object may hold a pod template."""
    if isinstance(value, list):
        for item in value:
            yield from _secret_names(item)
    elif isinstance(value, dict):
        for field in ("secret", "secretRef", "secretKeyRef"):
            if isinstance(
                name := dig(value, field, "name") or dig(value, field, "secretName"), str
            ):
                yield name
        yield from _secret_names(list(value.values()))
