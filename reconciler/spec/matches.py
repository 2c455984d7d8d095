"""A stage's `header` and `cookie`: which requests go to the new revision, whatever the weights."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from reconciler.core import regex
from reconciler.core.header_mirror import Header
from reconciler.spec.analysis import Text
from reconciler.spec.schema import FieldError, Model, added


def _like(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


_HeaderName = Annotated[
    str, _like(r"[-_.0-9A-Za-z]{1,256}", "must be a header's name, of letters, digits and dashes")
]
_CookieName = Annotated[
    str, _like(r"[-!#$%&'*+.^_`|~0-9A-Za-z]{1,256}", "must be a cookie's name, with no space or =")
]
_Line = Annotated[
    Text,
    _like(
        r"[!-~]([ -~]{0,1000}[!-~])?", "must be one line of ASCII text, with no space at either end"
    ),
]
_Regex = Annotated[_Line, AfterValidator(regex.checked)]


class HeaderMatch(Model):
    name: _HeaderName
    value: _Line | None = added(None)
    regex: _Regex | None = added(None)

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if (self.value is None) == (self.regex is None):
            raise ValueError("needs either a value or a regex")
        return self

    @property
    def as_header(self) -> Header:
        if self.regex:
            return self.name, regex.whole(self.regex), "regex"
        return self.name, self.value or ""


class CookieMatch(HeaderMatch):
    name: _CookieName

    @model_validator(mode="after")
    def _stays_in_its_cookie(self) -> Self:
        if ";" in (self.value or ""):
            raise FieldError("cannot hold a ;, which ends a cookie", "value")
        try:
            _ = self.regex and self.as_header
        except ValueError as error:
            raise FieldError(str(error), "regex") from None
        return self

    @property
    def as_header(self) -> Header:
        expression = self.regex or regex.literal(self.value or "")
        return "cookie", regex.for_cookie(self.name, expression), "regex"
