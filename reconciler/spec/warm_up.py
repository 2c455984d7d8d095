"""`warmUp`: requests that each new pod must answer before it is ready."""

import math
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from reconciler.core.objects import Manifest
from reconciler.spec.analysis import SecretKeyRef, Text
from reconciler.spec.providers import header_name, header_value
from reconciler.spec.scalars import Duration, PortOrName, Whole, matching, one_of
from reconciler.spec.schema import FieldError, Model

_MOST_BYTES = 64 * 1024  # they are kept in the pod's environment
_FRAMING = ("connection", "content-length", "expect", "transfer-encoding")

HeaderName = Annotated[str, AfterValidator(header_name)]
Path = Annotated[str, matching(r"/[!-~]*", "start it with /, and percent-encode any space")]


class SecretHeader(Model):
    name: HeaderName
    prefix: Annotated[str, matching(r"[ -~]*", "write one line of ASCII")] = ""
    secret_key_ref: SecretKeyRef


class WarmUpRequest(Model):
    method: Annotated[str, one_of("GET", "HEAD", "POST", "PUT", "PATCH")] = "GET"
    port: PortOrName | None = None
    path: Path = "/"
    headers: dict[str, Annotated[Text, AfterValidator(header_value)]] = {}
    secret_headers: tuple[SecretHeader, ...] = Field(default=(), max_length=10)
    body: str = ""
    count: Annotated[Whole, Field(ge=1, le=10_000)] = 1
    timeout: Duration = 120.0

    @property
    def seconds(self) -> int:
        return math.ceil(self.timeout)

    @property
    def header_names(self) -> list[str]:
        return [*self.headers, *(each.name for each in self.secret_headers)]

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if not self.timeout:
            raise FieldError("must be longer than 0s", "timeout")
        if self.body and self.method in ("GET", "HEAD"):
            raise FieldError(f"a {self.method} request has none; add `method: POST`", "body")
        for name in self.header_names:
            at = ("headers", name) if name in self.headers else ("secretHeaders",)
            try:
                header_name(name)
            except ValueError as error:
                raise FieldError(str(error), *at) from None
            if name.lower() in _FRAMING:
                raise FieldError(f"{name} is the warm-up's own to send; remove it", *at)
        return self


class WarmUpSettings(Model):
    """As its author wrote it."""

    requests: tuple[WarmUpRequest, ...] = Field(max_length=20)
    image: Annotated[str, Field(pattern=r"^\S+$")] | None = None
    resources: Manifest | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self.requests:
            raise FieldError("needs at least one; or remove `warmUp`", "requests")
        texts = (
            x for r in self.requests for x in (r.path, r.body, *r.headers, *r.headers.values())
        )
        if sum(len(each.encode()) for each in texts) > _MOST_BYTES:
            raise FieldError("must be at most 64 KiB together; shorten their bodies", "requests")
        return self


class WarmUp(WarmUpSettings):
    """With its ports as numbers. It is part of the revision's hash."""

    ready_port: int  # where the kubelet asks whether the pod is warm

    @property
    def seconds(self) -> int:
        return sum(each.seconds for each in self.requests)
