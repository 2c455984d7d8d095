"""Hides the repository's Secrets in a message, as an operator may quote what it was given."""

from collections import defaultdict

from reconciler.analysis.masking import masked, may_quote
from reconciler.core.objects import Manifest
from reconciler.kube.replies import secret_values
from reconciler.repository.repository import Repository

_SHORTEST = 4  # less is no secret, and would be found in every message


class SecretValues:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self._by_namespace: defaultdict[str, list[Manifest]] = defaultdict(list)
        for key, entry in repository.config.items():
            if key.kind == "Secret":
                self._by_namespace[key.namespace].append(entry.content)
                self._by_namespace[""].append(entry.content)

    def hidden_in(self, message: str, namespace: str) -> str:
        """An object with no namespace may read the Secrets of any."""
        values = secret_values(self._by_namespace.get(namespace))
        return masked(message, (x for x in values if len(x) >= _SHORTEST and may_quote(message, x)))
