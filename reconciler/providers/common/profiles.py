"""A provider's profile: the Secret that holds an account's keys, as Argo Rollouts' users have it.

A template may name any Secret in the controller's namespace. That is safe because a provider reads
only its own keys from it, and takes the address from the same Secret, never from the template.
"""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reconciler.core.objects import dig
from reconciler.kube.errors import Refused
from reconciler.kube.resource import SECRETS
from reconciler.providers.base import MeasurementContext, ProviderError


@dataclass(frozen=True, repr=False)
class Profile:
    title: str
    encoded: Mapping[str, str]

    def optional(self, key: str) -> str:
        try:
            return base64.b64decode(self.encoded.get(key, "")).decode().strip()
        except ValueError:
            raise ProviderError(f"{self.place(key)} is not UTF-8 text") from None

    def required(self, key: str) -> str:
        if not (value := self.optional(key)):
            raise ProviderError(f"{self.title} has no key {key!r}")
        return value

    def place(self, key: str) -> str:
        return f"the key {key!r} of {self.title}"


async def read_profile(
    name: str, context: MeasurementContext, *, is_namespaced: bool = False
) -> Profile:
    """From the controller's namespace, or else the analysis's, which a confined one can read."""
    if not context.api:
        raise ProviderError(f"reading the Secret {name} needs a cluster")
    shared: Sequence[str] = () if is_namespaced else (context.api.namespace,)
    misses = []
    for namespace in dict.fromkeys([*shared, context.namespace]):
        title = f"the Secret {namespace}/{name}"
        try:
            if secret := await context.api.get(SECRETS, namespace, name):
                return Profile(title, dig(secret, "data", default={}))
            misses.append(f"{title} does not exist")
        except Refused as error:
            if error.status != 403:
                raise
            misses.append(f"{title} may not be read")
    raise ProviderError(", and ".join(misses))
