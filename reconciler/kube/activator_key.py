"""The key that the controller and its activators share, in a Secret beside their Leases."""

import base64
import hmac
import json
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reconciler.core.activation import KEY_FIELD, KEY_SECRET
from reconciler.core.objects import dig
from reconciler.kube.errors import Conflict
from reconciler.kube.resource import SECRETS

if TYPE_CHECKING:
    from reconciler.kube.client import Api


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)

    def sign(self, *parts: object) -> str:
        return hmac.new(self.secret.encode(), json.dumps(parts).encode(), "sha256").hexdigest()

    def signed(self, signature: str, *parts: object) -> bool:
        return signature.isascii() and hmac.compare_digest(signature, self.sign(*parts))


async def read_key(api: "Api", namespace: str) -> Key | None:
    secret = dig(await api.get(SECRETS, namespace, KEY_SECRET), "data", KEY_FIELD)
    return Key(secret) if secret else None


async def make_key(api: "Api", namespace: str) -> None:
    """Unless there is one. The chart makes the Secret empty, and grants no right to create one."""
    live = await api.get(SECRETS, namespace, KEY_SECRET)
    data = {KEY_FIELD: base64.b64encode(secrets.token_hex(32).encode()).decode()}
    with suppress(Conflict):  # another activator was first
        if live is None:
            metadata = {"namespace": namespace, "name": KEY_SECRET}
            new = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
            await api.create(SECRETS, new)
        elif not dig(live, "data", KEY_FIELD):
            await api.patch(SECRETS, live, [{"op": "add", "path": "/data", "value": data}])
