"""The options that metric providers share, in Argo Rollouts' words.

Each provider's own options are in its file in providers/. Those of a Prometheus server are here,
since a policy names one too, for the judge and the autoscaler.

Options are validated as written, and again once their `{{args.x}}` are filled in. By then any
text may hold a Secret's value, so no message quotes one.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from reconciler.core.text import listed
from reconciler.spec.scalars import parse_duration
from reconciler.spec.schema import FieldError, Model, added

AWS_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-[0-9]{1,2}"
_LONGEST_TIMEOUT = 3600


def _awaits_argument(value: Any) -> bool:
    return isinstance(value, str) and re.search(r"\{\{\s*args\.", value) is not None


def once_filled(check: Callable[[str], str]) -> AfterValidator:
    return AfterValidator(lambda text: text if _awaits_argument(text) else check(text))


def _not_empty(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def check_url(text: str) -> str:
    text = _not_empty(text).strip()
    try:
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text
    except ValueError:
        pass
    raise ValueError("must be a URL such as http://host:9090 or https://host/path")


def _url_or_empty(text: str) -> str:
    return check_url(text) if text.strip() else ""


def header_name(text: str) -> str:
    if not re.fullmatch(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+", text):
        raise ValueError("must be a header's name, with no space or colon")
    return text


def header_value(text: str) -> str:
    text = text.strip()  # a token saved from a file often ends in a newline
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise ValueError("must be one line, with no control character")
    return text


def _seconds(value: Any) -> int | str:
    if _awaits_argument(value):
        return str(value)
    number = re.fullmatch(r"([0-9]{1,9})(\.0*)?", str(value).strip())
    if not number or int(number[1]) > _LONGEST_TIMEOUT:
        raise ValueError(f"must be a whole number of seconds, at most {_LONGEST_TIMEOUT}")
    return int(number[1])


def _period(text: str) -> str:
    try:
        if parse_duration(text) > 0:
            return text
    except ValueError:
        pass
    raise ValueError("must be a duration above zero, such as 30s or 1m")


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text := text.strip()):
            raise ValueError(f"must be {advice}")
        return text

    return once_filled(check)


def choice(*words: str) -> AfterValidator:
    return _shaped("|".join(words), listed([word for word in words if word], "or"))


Filled = Annotated[str, AfterValidator(_not_empty)]
Url = Annotated[str, once_filled(check_url)]
Seconds = Annotated[int | str, PlainValidator(_seconds)]  # 0 means the default
Period = Annotated[str, once_filled(_period)]
SecretName = Annotated[str, _shaped(r"|[a-z0-9][-.a-z0-9]{0,252}", "a Secret's name")]
# It becomes part of a host's name, to which the controller's own credentials go.
AwsRegion = Annotated[str, _shaped(f"|{AWS_REGION}", "an AWS region, such as eu-west-1")]


class Header(Model):
    key: Annotated[str, once_filled(header_name)]
    value: Annotated[str, once_filled(header_value)] = Field(repr=False)


class BasicAuth(Model):
    username: Filled
    password: Filled = Field(repr=False)


class OAuth2(Model):
    token_url: Url
    client_id: Filled
    client_secret: Filled = Field(repr=False)
    scopes: tuple[str, ...] = ()


class SigV4(Model):
    region: AwsRegion = ""
    profile: str = ""
    role_arn: Annotated[str, _shaped(r"|arn:[-a-z]+:iam::[0-9]+:role/\S+", "a role's ARN")] = ""


class Authentication(Model):
    basic_auth: BasicAuth | None = None
    oauth2: OAuth2 | None = None
    sigv4: SigV4 | None = added(None)

    @model_validator(mode="before")
    @classmethod
    def _only_what_is_set(cls, value: Any) -> Any:
        """A template that was read back from a cluster lists the unused methods as `{}`."""
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item != {}}

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if sum(method is not None for _, method in self) > 1:
            raise ValueError("give only one of basicAuth, oauth2 and sigv4")
        return self


class HttpOptions(Model):
    headers: tuple[Header, ...] = ()
    authentication: Authentication = Authentication()
    insecure: bool = False

    may_sign: ClassVar[bool] = False

    @model_validator(mode="after")
    def _signs_safely(self) -> Self:
        if self.authentication.sigv4 and not self.may_sign:
            raise FieldError("is only for Prometheus", "authentication", "sigv4")
        if self.authentication.sigv4 and self.insecure:
            raise FieldError("cannot go with sigv4, whose credentials anyone could get", "insecure")
        return self


class OwnServer(HttpOptions):
    """A template may give an address in place of a profile. It then brings its own login."""

    address: Annotated[str, once_filled(_url_or_empty)] = ""

    @model_validator(mode="after")
    def _leaves_a_profile_alone(self) -> Self:
        for field in HttpOptions.model_fields:
            if not self.address and getattr(self, field) != getattr(HttpOptions(), field):
                raise FieldError("needs address; a profile is used as it is", field)
        return self

    def refuse_with_address(self, field: str, profile: str) -> None:
        if self.address and profile:
            advice = "a profile's keys go only to its own address, so put yours in headers"
            raise FieldError(f"cannot go with address: {advice}", field)


class PrometheusServer(HttpOptions):
    may_sign = True

    address: Annotated[str, once_filled(_url_or_empty)] = ""
    timeout: Seconds = 0
