"""A metric's `provider:` field, made from the registry: one key for each provider."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from pydantic import create_model, model_validator

from reconciler.analysis.verdict import Verdict
from reconciler.core.text import listed
from reconciler.net.client import HttpError
from reconciler.providers import PROVIDERS
from reconciler.providers.base import MeasurementContext, ProviderError
from reconciler.spec.schema import FieldError, Model

_PUBLIC = [name for name, provider in PROVIDERS.items() if not provider.internal]
_ONLY_IN_ARGO_ROLLOUTS = ("kayenta", "plugin", "skywalking", "wavefront")


class _OneProvider(Model):
    @model_validator(mode="before")
    @classmethod
    def _supported(cls, value: Any) -> Any:
        for name in _ONLY_IN_ARGO_ROLLOUTS:
            if isinstance(value, dict) and value.get(name) is not None:
                message = f"the {name} provider is not supported: use {listed(_PUBLIC, 'or')}"
                raise FieldError(message, name)
        return value

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if sum(options is not None for _, options in self) != 1:
            raise ValueError(f"needs exactly one of {listed(_PUBLIC, 'and')}")
        return self

    async def measure(self, context: MeasurementContext) -> Any | Verdict:
        """Asks the provider that is named. Its arguments must have been filled in."""
        name, options = next(field for field in self if field[1] is not None)
        try:
            return await PROVIDERS[name].measure(options, context)
        except HttpError as error:
            raise ProviderError(str(error)) from None


def _one_of(title: str, names: Iterable[str]) -> type[_OneProvider]:
    fields: dict[str, Any] = {name: (PROVIDERS[name].options | None, None) for name in names}
    return create_model(title, __base__=_OneProvider, **fields)


if TYPE_CHECKING:  # a class that is made at run time cannot annotate a field
    ProviderField = _OneProvider
    InternalProviderField = _OneProvider
else:
    ProviderField = _one_of("ProviderField", _PUBLIC)  # in a user's template
    InternalProviderField = _one_of("InternalProviderField", PROVIDERS)
