"""Hides the repository's Secrets in a message, as an operator may quote what it was given."""

from collections import defaultdict

from reconciler.analysis.masking import masked, may_quote
from reconciler.core.objects import Manifest, ObjectKey, dig
from reconciler.kube.cache import Cache
from reconciler.kube.replies import secret_values
from reconciler.repository.repository import Repository
from reconciler.spec.sops import has_ciphertext

_SHORTEST = 4  # less is no secret, and would be found in every message


class SecretValues:
    def __init__(self, repository: Repository, owned: Cache) -> None:
        self.repository, self._owned = repository, owned
        self._by_namespace: defaultdict[str, list[ObjectKey]] = defaultdict(list)
        for key in repository.config:
            if key.kind == "Secret":
                self._by_namespace[key.namespace].append(key)
                self._by_namespace[""].append(key)

    def hidden_in(self, message: str, namespace: str) -> str:
        """An object with no namespace may read the Secrets of any."""
        values = secret_values(*map(self._data, self._by_namespace.get(namespace, ())))
        return masked(message, (x for x in values if len(x) >= _SHORTEST and may_quote(message, x)))

    def _data(self, key: ObjectKey) -> Manifest:
        """An operator has read what was decrypted, and not what is in Git."""
        content = self.repository.config[key].content
        return dig(self._owned.get(key), "data", default={}) if has_ciphertext(content) else content
