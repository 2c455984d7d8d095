"""The options that metric providers share, in Argo Rollouts' words.

Each provider's own options are in its file in providers/. Those of a Prometheus server are here,
since a policy names one too, for the judge and the autoscaler.

Options are validated as written, and again once their `{{args.x}}` are filled in. By then any
text may hold a Secret's value, so no message quotes one.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from reconciler.spec.schema import FieldError, Model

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


Filled = Annotated[str, AfterValidator(_not_empty)]
Url = Annotated[str, once_filled(check_url)]
Seconds = Annotated[int | str, PlainValidator(_seconds)]  # 0 means the default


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


class Authentication(Model):
    basic_auth: BasicAuth | None = None
    oauth2: OAuth2 | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_what_is_set(cls, value: Any) -> Any:
        """A template that was read back from a cluster lists the unused methods as `{}`."""
        if not isinstance(value, dict):
            return value
        if value.get("sigv4"):
            raise FieldError("sigv4 is not supported: query through a signing proxy", "sigv4")
        return {key: item for key, item in value.items() if item != {}}

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.basic_auth and self.oauth2:
            raise ValueError("give basicAuth or oauth2, not both")
        return self


class HttpOptions(Model):
    headers: tuple[Header, ...] = ()
    authentication: Authentication = Authentication()
    insecure: bool = False


class PrometheusServer(HttpOptions):
    address: Annotated[str, once_filled(_url_or_empty)] = ""
    timeout: Seconds = 0
